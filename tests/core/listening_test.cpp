// Tests of which addresses an engine agrees to listen on, and of what happens to its sockets when
// its process dies.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "engine/testing/engine_fixture.h"
#include "engine/testing/files.h"
#include "engine/testing/forked_process.h"
#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::test {
namespace {

/// An Env whose host names resolve to surprising addresses.
class FakeResolverEnv : public ForwardingEnv {
 public:
  FakeResolverEnv() : ForwardingEnv(Env::system()) {}
  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<FakeResolverExecutor>(inner_, name);
  }

 private:
  struct FakeResolverExecutor : ForwardingExecutor {
    using ForwardingExecutor::ForwardingExecutor;
    Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                  std::unique_ptr<Listener>& listener) override {
      Address resolved = address;
      if (address.host == "localhost") resolved.host = "192.0.2.1";
      if (address.host == "node7") resolved.host = "127.0.0.1";
      if (address.host == "wildcard") resolved.host = "0.0.0.0";
      return inner_->listen(resolved, purpose, std::move(on_accept), listener);
    }
    std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
      return inner_->connect(address, purpose);
    }
  };
};

/// Starts engines in a network namespace with no link, where any address can be bound and none can
/// be reached.
class NonLoopbackListenTest : public testing::Test {
 protected:
  void SetUp() override {
    const std::string skip_reason = child_.run([](int&, const std::string&) -> std::string {
      if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return "namespaces are not allowed here";
      std::ofstream any_address("/proc/sys/net/ipv4/ip_nonlocal_bind");
      return any_address << "1" << std::flush ? "" : "/proc/sys is read-only here";
    });
    if (!skip_reason.empty()) GTEST_SKIP() << skip_reason;
  }

  /// `args` is a host, optionally followed by a setting's key and value. Returns why the engine did
  /// not start, or "".
  std::string start(const std::string& args) {
    return child_.run(
        [](int&, const std::string& given) {
          std::istringstream in(given);
          SettingsMap settings;
          in >> settings["rpc_server_hostname"];
          if (std::string key; in >> key) in >> settings[key];
          const TransferEngine engine(makeConfig(settings, {{"log_level", "off"}}),
                                      {.env = std::make_shared<FakeResolverEnv>()});
          return std::string(engine.startStatus().message());
        },
        args);
  }

 private:
  ForkedProcess<int> child_;
};

TEST_F(NonLoopbackListenTest, AnEngineWithNoTokenRefusesToStartAndNamesBothFixes) {
  const std::string error = start("192.0.2.1");
  EXPECT_NE(error.find("auth_token"), std::string::npos) << error;
  EXPECT_NE(error.find("allow_unauthenticated: true"), std::string::npos) << error;
  EXPECT_EQ(start("192.0.2.1 allow_unauthenticated false"), error);
  EXPECT_EQ(start("192.0.2.1 allow_unauthenticated true"), "");
  EXPECT_EQ(start("192.0.2.1 auth_token long-enough-to-be-a-token"), "");
}

TEST_F(NonLoopbackListenTest, TheAddressThatIsBoundCountsAndNotItsName) {
  EXPECT_TRUE(start("localhost").starts_with("localhost (192.0.2.1) is not a loopback address"));
  EXPECT_TRUE(start("wildcard").starts_with("wildcard (0.0.0.0) is not a loopback address"));
  EXPECT_EQ(start("node7"), "");
}

/// Runs an engine in a process whose forked child outlives it.
class ForkedChildTest : public testing::Test {
 protected:
  struct ParentState {
    std::unique_ptr<TransferEngine> engine;
    std::string memory = "....";
  };

  static std::unique_ptr<TransferEngine> startEngine(const SettingsMap& settings = {}) {
    return std::make_unique<TransferEngine>(makeConfig(
        settings, {{"transfer_timeout", "60s"}, {"control_timeout", "60s"}, {"log_level", "off"}}));
  }

  void SetUp() override {
    // As a subreaper, this process inherits the orphan and can reap it.
    ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    parent.run([](ParentState&, const std::string&) { return std::string(); });
    inherited_sockets = socketsOf(parent.pid());
    name = parent.run([](ParentState& state, const std::string&) {
      state.engine = startEngine({{"transports/rdma/enable", "false"}});
      state.engine->registerLocalMemory(state.memory.data(), state.memory.size());
      return state.engine->getSegmentName();
    });
  }

  void TearDown() override {
    if (orphan > 0) kill(orphan, SIGKILL);
    parent.kill();
    if (orphan > 0) waitpid(orphan, nullptr, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
  }

  void forkAndDie() {
    orphan = std::stoi(parent.run([](ParentState&, const std::string&) {
      std::array<int, 2> ready{};
      if (pipe(ready.data()) != 0) return std::string("0");
      const pid_t child = fork();
      if (child == 0) {
        // The child closes its end of the pipe only after the fork handlers have run.
        close(ready[1]);
        _exit(static_cast<int>(sleep(120)));
      }
      close(ready[1]);
      char nothing = 0;
      if (read(ready[0], &nothing, 1) != 0) return std::string("0");
      return std::to_string(child);
    }));
    parent.kill();
  }

  ForkedProcess<ParentState> parent;
  std::set<std::string> inherited_sockets;
  std::string name;
  pid_t orphan = 0;
};

TEST_F(ForkedChildTest, KeepsNoPortOfItsDeadParentBusy) {
  forkAndDie();
  EXPECT_OK(startEngine({{"rpc_server_port", name.substr(name.find(':') + 1)}})->startStatus());
  // Comparing sockets also covers the data port and the Unix socket, whose addresses this test does
  // not know.
  EXPECT_EQ(socketsOf(orphan), inherited_sockets);
}

TEST_F(ForkedChildTest, DoesNotHideItsParentsDeathFromPeers) {
  std::string bytes = "abcd";
  const auto peer = startEngine();
  SegmentID segment = 0;
  SegmentInfo info;
  ASSERT_OK(peer->registerLocalMemory(bytes.data(), bytes.size()));
  ASSERT_OK(peer->openSegment(segment, name));
  ASSERT_OK(peer->getSegmentInfo(segment, info));
  const Request write{Request::WRITE, bytes.data(), segment, info.buffers.at(0).base, bytes.size()};
  ASSERT_OK(peer->transferSync({write}));
  forkAndDie();
  EXPECT_EQ(socketsOf(orphan), inherited_sockets);
  EXPECT_TRUE(failsWith(peer->transferSync({write}), "peer_down"));
}

}  // namespace
}  // namespace moonquake::test
