// Tests real engines against a real server of each kind of metadata store.
#include <fstream>
#include <iterator>
#include <set>

#include "engine/control/store/name_record.h"
#include "engine/control/store/redis_store.h"
#include "engine/testing/files.h"
#include "engine/testing/forked_process.h"
#include "engine/testing/logging_env.h"
#include "engine/testing/protocol_socket.h"
#include "engine/testing/store_server.h"

namespace moonquake::test {
namespace {

using store::keyOf;

struct StoreTestNode {
  std::string memory = "abcd....";
  std::shared_ptr<LogCapturingEnv> env = std::make_shared<LogCapturingEnv>();
  EventCounts events;
  std::unique_ptr<TransferEngine> engine;

  TransferEngine* operator->() const { return engine.get(); }
  bool eventuallyLogs(std::string_view text) const {
    return eventually([&] { return env->logged(text); });
  }
};

class MetadataStoresTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!server.installed()) GTEST_SKIP() << "no " << GetParam() << " server; run ci/stores";
    server.start();
  }

  Status start(StoreTestNode& node, const std::string& name, SettingsMap settings = {}) {
    settings.merge(server.settings());
    node.engine.reset();
    node.engine = std::make_unique<TransferEngine>(
        makeConfig(settings, {{"local_segment_name", name},
                              {"metadata_ttl", "5s"},
                              {"log_level", "debug"},
                              {"transports/rdma/enable", "false"},
                              {"transfer_timeout", "60s"},
                              {"control_timeout", "20s"}}),
        EngineOptions{.env = node.env, .observer = node.events.observer()});
    node->registerLocalMemory(node.memory.data(), node.memory.size());
    return node->startStatus();
  }

  static Status write(StoreTestNode& from, SegmentID segment, StoreTestNode& to) {
    return from->transferSync(
        {{Request::WRITE, from.memory.data(), segment, addressOf(&to.memory[4]), 4}});
  }

  static Status open(StoreTestNode& from, const std::string& name) {
    SegmentID segment = 0;
    return from->openSegment(segment, name);
  }

  /// Opens `to` by its name, writes to it, and checks with a notification that it really was `to`.
  static Status checkReaches(StoreTestNode& from, StoreTestNode& to) {
    SegmentID segment = 0;
    Status status = from->openSegment(segment, to->getSegmentName());
    if (status.ok()) status = write(from, segment, to);
    if (status.ok()) status = from->sendNotification(segment, {"hello", ""});
    std::vector<Notification> arrived;
    to->receiveNotification(arrived);
    return status.ok() && arrived.empty() ? Status::NotFound("it reached another") : status;
  }

  bool hasRecord(const std::string& name) {
    store::OptionalValue value;
    EXPECT_OK(server.get(keyOf(name), value));
    return value.has_value();
  }

  /// Like `eventually`, but polls less often, for conditions that a store meets only after a while.
  static bool pollSlowlyUntil(const std::function<bool()>& condition) {
    return eventually([&] {
      if (condition()) return true;
      sleepBriefly();
      return false;
    });
  }

  StoreServer server{GetParam()};
  StoreTestNode a, b, c;
  SegmentID segment = 0;
};

class RedisStoreTest : public MetadataStoresTest {};
class EtcdStoreTest : public MetadataStoresTest {
 protected:
  Status post(const std::string& path, const std::string& body) {
    std::string ignored;
    return server.httpRequest("POST", "/v3/" + path, body, ignored);
  }

  void requirePassword() {
    ASSERT_OK(post("auth/user/add", R"({"name": "root", "password": "s3cret"})"));
    ASSERT_OK(post("auth/user/grant", R"({"user": "root", "role": "root"})"));
    ASSERT_OK(post("auth/enable", "{}"));
  }
};

const auto kByType = [](const auto& type) { return type.param; };
INSTANTIATE_TEST_SUITE_P(Of, MetadataStoresTest, testing::Values("etcd", "redis", "http"), kByType);
INSTANTIATE_TEST_SUITE_P(Of, RedisStoreTest, testing::Values("redis"), kByType);
INSTANTIATE_TEST_SUITE_P(Of, EtcdStoreTest, testing::Values("etcd"), kByType);

TEST_P(MetadataStoresTest, AForkedChildKeepsNoConnectionToTheStore) {
  StoreTestNode node;
  ASSERT_OK(start(node, "parent"));
  ForkedProcess<int> child;
  // The child's reply shows that its fork handlers have run.
  child.run([](int&, const std::string&) { return std::string(); });
  const std::set<std::string> held = socketsOf(child.pid());

  // The test's own client may hold sockets too, so look only at those that close with the engine.
  std::set<std::string> engine_sockets = socketsOf(getpid());
  node.engine.reset();
  for (const std::string& socket : socketsOf(getpid())) engine_sockets.erase(socket);
  EXPECT_GE(engine_sockets.size(), 3);
  std::ifstream tcp("/proc/self/net/tcp");
  const std::string table(std::istreambuf_iterator<char>(tcp), {});
  for (const std::string& socket : engine_sockets) {
    // libcurl also has a pair of Unix sockets for wakeups, so check only TCP sockets.
    const std::string inode = socket.substr(8, socket.size() - 9);
    EXPECT_FALSE(held.contains(socket) && table.find(" " + inode + " ") != std::string::npos);
  }
}

TEST_P(MetadataStoresTest, ANameIsAnyTextAndIsThereFromStartToShutdown) {
  const std::string name =
      "d\xc3\xa9"
      "code\xff 0/../x&key=a#%2F+?'\"*%s";
  const SettingsMap token = {{"auth_token", "a token as well"}};
  ASSERT_OK(start(a, "a", token));
  ASSERT_OK(start(b, name, token));
  ASSERT_OK(start(c, "", token));
  EXPECT_EQ(b->getSegmentName(), name);
  EXPECT_TRUE(c->getSegmentName().starts_with("127.0.0.1:"));
  EXPECT_TRUE(hasRecord(name));
  EXPECT_FALSE(hasRecord(name.substr(0, name.find('&'))));
  EXPECT_OK(checkReaches(a, b));
  EXPECT_OK(checkReaches(b, c));
  EXPECT_TRUE(failsWith(open(a, "line\nbreak"), "cannot name an engine"));

  ASSERT_OK(b->openSegment(segment, "a"));
  ASSERT_OK(a->fencePeer(name));
  EXPECT_TRUE(failsWith(write(b, segment, a), "fenced"));

  // Shutdown waits only briefly for the store, and an overloaded machine may miss that timeout.
  EXPECT_TRUE(pollSlowlyUntil([&] {
    EXPECT_OK(start(b, name, {{"metadata_ttl", "1h"}}));
    b.engine.reset();
    return !hasRecord(name);
  }));
}

TEST_P(MetadataStoresTest, TransfersGoOnWhileItIsDownAndANodeJoinsAfterItComesBackEmpty) {
  ASSERT_OK(start(a, "a"));
  ASSERT_OK(start(b, "b"));
  ASSERT_OK(a->openSegment(segment, "b"));
  server.kill();
  ASSERT_TRUE(a.eventuallyLogs("cannot publish"));
  EXPECT_OK(write(a, segment, b));
  EXPECT_OK(checkReaches(a, b));

  server.start();
  ASSERT_OK(start(c, "c"));
  EXPECT_OK(checkReaches(c, b));
  EXPECT_OK(checkReaches(a, c));
  EXPECT_EQ(a.events[EventType::kSessionClosed], 0);
}

TEST_P(MetadataStoresTest, AFrozenStoreBlocksNeitherStartNorTransfersNorShutdown) {
  ASSERT_OK(start(a, "a", {{"control_timeout", "1s"}}));
  ASSERT_OK(start(b, "b", {{"control_timeout", "1h"}}));
  ASSERT_OK(a->openSegment(segment, "b"));
  server.freeze();
  EXPECT_OK(write(a, segment, b));
  EXPECT_OK(checkReaches(a, b));

  ASSERT_OK(start(c, "c", {{"control_timeout", "500ms"}, {"transfer_timeout", "100ms"}}));
  EXPECT_TRUE(failsWith(open(c, "b"), server.address() + ": no answer in 500ms"));

  std::promise<Status> pending;
  b->openSegment("nobody", [&](const Status& status, SegmentID) { pending.set_value(status); });
  b.engine.reset();
  EXPECT_TRUE(failsWith(pending.get_future().get(), "shut down"));

  server.thaw();
  EXPECT_TRUE(pollSlowlyUntil([&] { return checkReaches(a, c).ok(); }));
}

TEST_P(MetadataStoresTest, ADeadEnginesNameExpiresAndALiveOnesIsRenewed) {
  const ReservedPort dead;
  ASSERT_OK(start(a, "a", {{"metadata_ttl", "1s"}}));
  ASSERT_OK(server.put(keyOf("dead"), store::encodeRecord({dead.address(), 1}), "2s"));
  EXPECT_TRUE(pollSlowlyUntil([&] { return !hasRecord("dead"); }));
  EXPECT_TRUE(pollSlowlyUntil([&] { return hasRecord("a"); }));
  const Status status = open(a, "dead");
  EXPECT_EQ(status.code(), Status::Code::kNotFound);
  EXPECT_TRUE(failsWith(status, "has no engine of that name"));
}

TEST_P(MetadataStoresTest, APeerThatRestartsAtAnotherAddressIsFound) {
  const ReservedPort first;
  ASSERT_OK(start(a, "a"));
  ASSERT_OK(start(b, "b", {{"rpc_server_port", std::to_string(first.number())}}));
  ASSERT_OK(a->openSegment(segment, "b"));
  b.engine.reset();
  // Restore its record, as if the engine had been killed.
  ASSERT_OK(server.put(keyOf("b"), store::encodeRecord({first.address(), 1})));
  EXPECT_TRUE(failsWith(write(a, segment, b), "nothing listens at " + first.address()));

  ASSERT_OK(start(b, "b"));
  EXPECT_TRUE(pollSlowlyUntil([&]() -> bool { return failsWith(write(a, segment, b), "stale"); }));
  EXPECT_OK(checkReaches(a, b));
}

TEST_P(MetadataStoresTest, AnEngineAtAStaleAddressIsNotMistakenForItsPreviousUser) {
  ASSERT_OK(start(a, "a"));
  ASSERT_OK(start(c, "c"));
  const std::string address = fmt::format("127.0.0.1:{}", c->getRpcServerAddress().port);
  ASSERT_OK(server.put(keyOf("b"), store::encodeRecord({address, 1})));
  EXPECT_TRUE(failsWith(open(a, "b"), "is called c"));
  ASSERT_OK(start(b, "b"));
  EXPECT_OK(checkReaches(a, b));
}

TEST_P(MetadataStoresTest, ASecondEngineOfOneNameDoesNotStartAndAffectsNobody) {
  ASSERT_OK(start(a, "a", {{"metadata_ttl", "1h"}}));
  ASSERT_OK(start(b, "b"));
  ASSERT_OK(checkReaches(a, b));
  EXPECT_TRUE(failsWith(start(c, "a"), fmt::format("\"a\" belongs to a live engine at 127.0.0.1:{}",
                                                   a->getRpcServerAddress().port)));
  EXPECT_FALSE(c->available());
  c.engine.reset();
  EXPECT_OK(checkReaches(b, a));
  EXPECT_EQ(a.events[EventType::kSessionClosed], 0);
}

TEST_P(MetadataStoresTest, ANameWhoseHolderIsUnresponsiveIsTakenOnlyOnceItExpires) {
  const ReservedPort silent;
  silent.acceptWithoutReplying();
  const std::string record = store::encodeRecord({silent.address(), 1});
  ASSERT_OK(start(b, "b"));
  ASSERT_OK(server.put(keyOf("a"), record));
  ASSERT_OK(start(a, "a", {{"control_timeout", "500ms"}, {"transfer_timeout", "500ms"}}));
  EXPECT_TRUE(
      pollSlowlyUntil([&]() -> bool { return failsWith(open(a, "b"), "the name will expire"); }));

  ASSERT_OK(server.put(keyOf("a"), record + " ", "1s"));
  EXPECT_TRUE(a.eventuallyLogs("is this engine's now"));
  EXPECT_TRUE(pollSlowlyUntil([&] { return checkReaches(b, a).ok(); }));
}

TEST_P(MetadataStoresTest, AnEngineThatLosesItsNameHasNoSessionsUntilItIsFreeAgain) {
  ASSERT_OK(start(a, "a", {{"metadata_ttl", "1h"}}));
  ASSERT_OK(start(b, "b"));
  ASSERT_OK(a->openSegment(segment, "b"));
  ASSERT_OK(checkReaches(b, a));

  // Write the record that another engine named "a" would leave if it started while `a` was cut off.
  const ReservedPort port;
  ASSERT_OK(start(c, "c", {{"rpc_server_port", std::to_string(port.number())}}));
  store::OptionalValue other_record;
  ASSERT_OK(server.get(keyOf("c"), other_record));
  ASSERT_TRUE(pollSlowlyUntil([&] {
    server.put(keyOf("a"), *other_record);
    return a.env->logged("belongs to a live engine");
  }));
  EXPECT_TRUE(pollSlowlyUntil(
      [&]() -> bool { return failsWith(write(a, segment, b), "belongs to a live"); }));
  EXPECT_TRUE(failsWith(open(a, "b"), "belongs to a live engine"));
  EXPECT_TRUE(pollSlowlyUntil([&] { return b.events[EventType::kSessionClosed] == 1; }));

  c.engine.reset();
  EXPECT_TRUE(pollSlowlyUntil([&] { return write(a, segment, b).ok(); }));
  EXPECT_OK(checkReaches(b, a));
}

TEST_P(MetadataStoresTest, GarbageIsNamedAndAffectsNoOtherPeer) {
  ASSERT_OK(start(a, "a"));
  ASSERT_OK(start(b, "b"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\xff\x01 noise", "is not an engine's record"},
      {std::string(30000, '['), "is not an engine's record"},
      {R"({"version": 1, "address": 7, "incarnation": "1"})", "is not an engine's record"},
      {R"({"version": 1, "address": "x:1", "incarnation": "no"})", "is not an engine's record"},
      {R"({"version": 1, "address": "x:99999", "incarnation": "1"})", "is not an address"},
      {R"({"version": 2})", "has version 2"},
      {std::string(200000, 'x'), GetParam() == "redis" ? "not an engine's" : "longer than 64KiB"},
  };
  for (const auto& [garbage, cause] : cases) {
    ASSERT_OK(server.putRaw(keyOf("junk"), garbage));
    const Status status = open(a, "junk");
    EXPECT_TRUE(failsWith(status, cause));
    EXPECT_TRUE(failsWith(status, server.address()));
  }
  EXPECT_OK(checkReaches(a, b));

  ASSERT_OK(server.putRaw(keyOf("c"), std::string(5000, 'x')));
  ASSERT_OK(start(c, "c"));
  EXPECT_TRUE(c.env->logged("replacing what"));
  EXPECT_OK(checkReaches(a, c));
}

TEST_P(EtcdStoreTest, AServerOfAnotherKindIsReportedAsSuch) {
  StoreServer web("http");
  web.start();
  EXPECT_TRUE(failsWith(start(a, "a", {{"metadata_servers", web.address()}}), "answered 404"));
  ASSERT_OK(web.putRaw("", R"({"some": "json"})"));
  EXPECT_TRUE(failsWith(start(a, "a", {{"metadata_servers", web.address()}}),
                        "does not speak etcd's protocol"));
}

/// An engine that is starting, and its first connection to a store whose replies the test scripts.
struct ScriptedStore {
  /// `servers` has `{}` in place of the address.
  ScriptedStore(const std::string& type, const std::string& servers)
      : store([&](std::uint16_t port) {
          const auto config =
              makeConfig({{"metadata_type", type},
                          {"metadata_servers",
                           fmt::format(fmt::runtime(servers), fmt::format("127.0.0.1:{}", port))},
                          {"control_timeout", "60s"},
                          {"log_level", "off"}});
          started = std::async(std::launch::async,
                               [this, config] { return engine.emplace(config).startStatus(); });
        }) {}

  /// Reads up to the end of `text`. Returns false if the connection closes first.
  bool readUntil(std::string_view text) const {
    for (std::string received; !received.ends_with(text);) {
      const std::string byte = store.read(1);
      if (byte.empty()) return false;
      received += byte;
    }
    return true;
  }

  void sendHttpResponse(int code, const std::string& body) const {
    store.write(
        fmt::format("HTTP/1.1 {} X\r\nContent-Length: {}\r\n\r\n{}", code, body.size(), body));
  }

  std::optional<TransferEngine> engine;
  std::future<Status> started;
  const ProtocolSocket store;
};

TEST(RedisProtocol, AForeignOrHugeAnswerIsRefusedAtOnce) {
  for (const std::string& reply :
       {std::string("HTTP/1.1 400 Bad Request\r\n"), std::string("*2147483647\r\n"),
        "$999999999\r\n" + std::string(100000, 'x')}) {
    ScriptedStore redis("redis", "{}");
    ASSERT_TRUE(redis.readUntil("GETRANGE"));
    redis.store.write(reply);
    EXPECT_TRUE(failsWith(redis.started.get(), "does not speak the Redis protocol"));
  }
}

TEST(RedisProtocol, APermanentErrorOfAnyVersionStopsTheStartAndGivesItsCause) {
  const std::string script_prefix =
      "ERR Error running script (call to f_0123456789abcdef0123456789abcdef01234567): "
      "@user_script:1: @user_script: 1: ";
  for (const auto& [before, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "ERR invalid password"},
           {"", "ERR SELECT is not allowed in cluster mode"},
           {"", "ERR ACL failure in script"},
           {script_prefix, "The user executing the script can't run this command"}}) {
    ScriptedStore redis("redis", "{}");
    ASSERT_TRUE(redis.readUntil("GETRANGE"));
    redis.store.write(fmt::format("-{}{}\r\n", before, cause));
    EXPECT_TRUE(failsWith(redis.started.get(), cause));
  }
}

TEST(RedisProtocol, ADemotedPrimaryIsDisconnected) {
  ScriptedStore redis("redis", "{}");
  ASSERT_TRUE(redis.readUntil("GETRANGE"));
  redis.store.write("$0\r\n\r\n");
  ASSERT_TRUE(redis.readUntil("EVAL"));
  redis.store.write("-READONLY You can't write against a read only replica.\r\n");
  EXPECT_OK(redis.started.get());
  EXPECT_FALSE(redis.readUntil("\r\nGETRANGE\r\n"));
}

TEST(EtcdProtocol, AStaleTokenOfAnOlderVersionIsRenewed) {
  ScriptedStore etcd("etcd", "root:s3cret@{}");
  ASSERT_TRUE(etcd.readUntil("s3cret\"}"));
  etcd.sendHttpResponse(200, R"({"header": {}, "token": "t"})");
  ASSERT_TRUE(etcd.readUntil("kv/range") && etcd.readUntil("}"));
  etcd.sendHttpResponse(200, R"({"header": {}})");
  ASSERT_TRUE(etcd.readUntil("POST") && etcd.readUntil("}"));
  etcd.sendHttpResponse(500, R"({"message": "auth: revision in header is old"})");
  ASSERT_TRUE(etcd.readUntil("POST /v3/"));
  EXPECT_EQ(etcd.store.read(17), "auth/authenticate");
}

TEST(EtcdProtocol, TlsOffersNoHttp2) {
  const ScriptedStore etcd("etcd", "https://{}");
  const std::string head = etcd.store.read(5);
  ASSERT_EQ(head.size(), 5);
  const std::string hello =
      etcd.store.read(static_cast<std::uint8_t>(head[3]) << 8 | static_cast<std::uint8_t>(head[4]));
  EXPECT_EQ(hello.find("\2h2\10http/1.1"), std::string::npos);
  EXPECT_NE(hello.find("\10http/1.1"), std::string::npos);
}

TEST_P(EtcdStoreTest, FailsOverFromALearner) {
  ScriptedStore learner("etcd", "{}," + server.address());
  ASSERT_TRUE(learner.readUntil("}"));
  learner.sendHttpResponse(
      400, R"({"code": 9, "message": "etcdserver: rpc not supported for learner"})");
  ASSERT_OK(learner.started.get());
  EXPECT_TRUE(hasRecord(learner.engine->getSegmentName()));
}

// The resolver rejects this name locally, without asking a DNS server.
TEST_P(RedisStoreTest, OnAnotherMachineCausesAWarningAboutALoopbackAddress) {
  ASSERT_OK(start(a, "a", {{"metadata_servers", "no..name"}}));
  EXPECT_TRUE(a.env->logged("which no other machine can reach"));
  EXPECT_TRUE(a.env->logged("no..name:6379: its host name does not resolve"));
  ASSERT_OK(start(b, "b"));
  EXPECT_FALSE(b.env->logged("which no other machine can reach"));
}

TEST_P(RedisStoreTest, TakesAPasswordAndADatabaseAndShowsNeither) {
  using Connection = std::unique_ptr<store::RedisConnection>;
  ASSERT_OK(server.withClient<Connection>(
      "1s",
      [](const store::StoreContext& context) {
        std::vector<store::ServerUrl> servers;
        store::parseServers(context.settings.store, servers);
        return std::make_unique<store::RedisConnection>(context, servers.at(0));
      },
      [](Connection& redis, const StatusCallback& done) {
        redis->call({"RPUSH", keyOf("list"), "x"}, [](const Status&, const std::string&) {});
        redis->call({"CONFIG", "SET", "requirepass", "s3cret@"},
                    [done](const Status& status, const std::string&) { done(status); });
      }));
  const auto at = [&](const std::string& login, const std::string& path) {
    return SettingsMap{{"metadata_servers", login + server.address() + path}};
  };
  EXPECT_TRUE(failsWith(start(a, "a"), "NOAUTH"));
  EXPECT_TRUE(failsWith(start(a, "a", at(":s3cret@", "")), "WRONGPASS"));
  EXPECT_TRUE(failsWith(start(a, "a", at(":s3cret%40@", "/99")), "DB index is out of range"));
  ASSERT_OK(start(a, "a", at(":s3cret%40@", "")));
  ASSERT_OK(start(b, "b", at("default:s3cret%40@", "/0")));
  EXPECT_OK(start(c, "a", at(":s3cret%40@", "/3")));
  EXPECT_TRUE(failsWith(open(a, "list"), "WRONGTYPE"));
  EXPECT_OK(checkReaches(a, b));
  EXPECT_FALSE(a.env->logged("s3cret"));
}

TEST_P(EtcdStoreTest, FailsOverFromADeadMemberAndRenewsWithoutAddingRevisions) {
  const ReservedPort dead;
  ASSERT_OK(start(a, "a", {{"metadata_servers", dead.address() + ", " + server.address()}}));
  EXPECT_TRUE(hasRecord("a"));
  const auto entry = [&] {
    std::string text;
    EXPECT_OK(server.httpRequest("POST", "/v3/kv/range",
                                 R"({"key": ")" + store::toBase64(keyOf("a")) + "\"}", text));
    return text.substr(text.find("\"kvs\""));
  };
  const std::string first = entry();
  ASSERT_OK(server.put("clock", "ticks", "5s"));
  store::OptionalValue clock;
  ASSERT_TRUE(pollSlowlyUntil([&] { return server.get("clock", clock).ok() && !clock; }));
  EXPECT_EQ(entry(), first);
}

TEST_P(EtcdStoreTest, LogsInAndAgainWhenItsTokenIsRevoked) {
  // These writes put the token's Raft index far beyond that of the restarted server.
  for (int i = 0; i < 100; ++i) ASSERT_OK(post("kv/put", R"({"key": "eA=="})"));
  requirePassword();
  const SettingsMap login = {{"metadata_servers", "root:s3cret@" + server.address()},
                             {"control_timeout", "3s"}};
  EXPECT_TRUE(failsWith(start(a, "a"), "user name is empty"));
  EXPECT_TRUE(failsWith(start(a, "a", {{"metadata_servers", "root:s3cre@" + server.address()}}),
                        "authentication failed"));
  ASSERT_OK(start(a, "a", login));

  server.kill();
  server.start();
  requirePassword();
  ASSERT_OK(start(b, "b", login));
  EXPECT_TRUE(pollSlowlyUntil([&] { return checkReaches(a, b).ok() && checkReaches(b, a).ok(); }));
  EXPECT_FALSE(a.env->logged("s3cre"));
}

TEST_P(EtcdStoreTest, APasswordThatIsNotNeededStopsAStartButNoRunningEngine) {
  const SettingsMap login = {{"metadata_servers", "root:s3cret@" + server.address()},
                             {"control_timeout", "3s"}};
  EXPECT_TRUE(failsWith(start(a, "a", login), "authentication is not enabled"));
  requirePassword();
  ASSERT_OK(start(a, "a", login));
  server.kill();
  server.start();
  EXPECT_TRUE(pollSlowlyUntil([&] { return hasRecord("a"); }));
}

}  // namespace
}  // namespace moonquake::test
