// Processes, streams and the rules on them.
#include "harness/sim/simulation.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <set>

#include "engine/testing/env_test_driver.h"
#include "harness/sim/stream_network.h"

namespace moonquake::sim {
namespace {

using namespace std::chrono_literals;
using test::pattern;
using test::Talker;

struct Node : test::Bench {
  explicit Node(Host& host)
      : Bench(host.startProcess(), [&host] { host.room().scheduler().step(); }),
        process(static_cast<Process&>(*env)),
        id(host.id()) {}

  Process& process;
  HostId id;
};

class RoomTest : public testing::Test {
 protected:
  void pass(Duration time = 1s) { room.scheduler().runFor(time); }

  std::vector<std::string> log;
  Room room{{.log = [this](TimePoint time, std::string_view host, LogLevel, std::string_view line) {
    log.push_back(std::to_string(time.time_since_epoch() / 1s) + std::string(host) +
                  std::string(line));
  }}};
  Node a{room.addHost("a")};
  Node b{room.addHost("b")};
  Address address = b.listen({"b", 7000});
};

TEST_F(RoomTest, FrozenProcessRunsNothingWhileItsKernelAcceptsAndBuffers) {
  int runs = 0;
  std::unique_ptr<Timer> timer;
  b.run([&] {
    timer = b.executor->makeTimer([&] { ++runs; });
    timer->arm(room.now() + 1ms);
  });
  b.executor->post([&] { ++runs; });
  b.process.freeze();
  const std::string text = pattern(1 << 20);
  const Talker& caller = a.connect(address, text);
  pass();
  EXPECT_EQ(runs, 0);
  EXPECT_TRUE(b.accepted.empty());
  EXPECT_EQ(caller.said, room.options().socket_buffer);

  b.process.thaw();
  pass();
  EXPECT_EQ(runs, 2);
  EXPECT_TRUE(b.accepted.at(0).heard == text);
  b.run([&] { timer.reset(); });
}

TEST_F(RoomTest, KilledProcessIsCutOffBehindWhatItHadWritten) {
  const auto ends = a.pair(b, address);
  const Address back = a.listen({"a", 0});
  b.run([&] {
    ends.second.say("alive");
    b.process.log(LogLevel::kError, ": alive");
    b.process.kill();
  });
  bool ran = false;
  b.executor->post([&] {
    ran = true;
    ends.second.say(" and dead");
    b.accepted.emplace_back(b.executor->connect(back, Purpose::kData));
    b.process.log(LogLevel::kError, ": dead");
  });
  const Talker& refused = a.connect(address);
  pass();
  EXPECT_FALSE(ran);
  b.executor->stop();
  pass();
  EXPECT_TRUE(ran);
  EXPECT_EQ(ends.first.heard, "alive");
  EXPECT_EQ(ends.first.error, EPIPE);
  EXPECT_EQ(refused.error, ECONNREFUSED);
  EXPECT_TRUE(a.accepted.empty());
  EXPECT_EQ(log, std::vector<std::string>{"0b: alive"});
}

TEST_F(RoomTest, SuccessorTakesThePortAndKeepsItWhenTheDeadAreCleanedUp) {
  b.process.freeze();
  const Talker& unaccepted = a.connect(address, "unread");
  pass();
  b.process.kill();
  Node successor(b.process.host());
  successor.listen(address);
  b.listeners.clear();
  a.connect(address, "hello");
  pass();
  EXPECT_EQ(unaccepted.error, ECONNRESET);
  EXPECT_EQ(successor.accepted.at(0).heard, "hello");
  EXPECT_NE(successor.process.random(), b.process.random());
}

TEST_F(RoomTest, CountsWhatIsLiveAndForgetsFinishedConnections) {
  const auto ends = a.pair(b, address);
  auto other = b.process.makeExecutor("other");
  auto timer = other->makeTimer([] {});
  EXPECT_EQ(b.process.census(),
            (Census{.streams = 1, .listeners = 1, .timers = 1, .executors = 2}));
  timer.reset();
  other.reset();
  Talker& refused = a.connect({"b", 1});
  a.run([&] { ends.first.stream.reset(), refused.stream.reset(); });
  b.run([&] { ends.second.stream.reset(), b.listeners.clear(); });
  pass();
  EXPECT_EQ(b.process.census(), Census{.executors = 1});
  EXPECT_EQ(room.streams().connections(), 0U);
}

TEST_F(RoomTest, UnknownAndForeignNamesFail) {
  EXPECT_EQ(a.connect({"nowhere", 1}).error, ENXIO);
  a.run([&] {
    std::unique_ptr<Listener> listener;
    EXPECT_EQ(a.executor->listen({"b", 1}, Purpose::kData, nullptr, listener).message(),
              "cannot listen at b:1: this host is a");
  });
  EXPECT_THROW(room.addHost("a"), std::invalid_argument);
}

TEST_F(RoomTest, BreakingTheThreadingRuleAborts) {
  EXPECT_DEATH(a.executor->makeTimer([] {}), "makeTimer from outside its running executor a/bench");
  EXPECT_DEATH(a.run([&] { a.executor->stop(); }), "stop on the very executor");
  EXPECT_DEATH(
      { const auto timer = a.process.makeExecutor("gone")->makeTimer([] {}); },
      "destroying a timer after the destruction of its executor a/gone");
}

TEST_F(RoomTest, RulesSelectStreamsByNodePeerDirectionAndPurpose) {
  struct Case {
    const char* name;
    Rule rule;
    bool stalls_a_to_b;
    bool stalls_b_to_a;
  };
  const HostId c = room.addHost("c").id();
  const std::vector<Case> cases = {
      {"all", {}, true, true},
      {"node", {.nodes = {a.id}}, true, true},
      {"hold", {.effect = Effect::kHold, .nodes = {c, b.id}}, true, true},
      {"another node", {.nodes = {c}}, false, false},
      {"peer", {.nodes = {b.id}, .peers = {a.id}}, true, true},
      {"another peer", {.nodes = {a.id}, .peers = {c}}, false, false},
      {"one way out", {.nodes = {a.id}, .one_way = true}, true, false},
      {"one way back", {.nodes = {b.id}, .one_way = true}, false, true},
      {"a NIC", {.nodes = {a.id}, .nic = 0}, false, false},
      {"tcp", {.only = Traffic::kTcp}, true, true},
      {"control", {.only = Traffic::kControl}, false, false},
      {"rdma", {.only = Traffic::kRdma}, false, false},
  };
  for (const Case& test : cases) {
    SCOPED_TRACE(test.name);
    const auto ends = a.pair(b, address);
    pass();
    const RuleId id = room.rules().add(test.rule);
    a.run([&] { ends.first.say("a"); });
    b.run([&] { ends.second.say("b"); });
    pass();
    EXPECT_EQ(ends.second.heard.empty(), test.stalls_a_to_b);
    EXPECT_EQ(ends.first.heard.empty(), test.stalls_b_to_a);
    room.rules().remove(id);
    pass();
    EXPECT_EQ(ends.second.heard + ends.first.heard, "ab");
    EXPECT_EQ(room.rules().hits(id), (test.stalls_a_to_b ? 1U : 0) + (test.stalls_b_to_a ? 1 : 0));
  }
}

TEST_F(RoomTest, ConnectsRefusalsAndClosesStallUntilTheLastRuleGoes) {
  const auto ends = a.pair(b, address, Purpose::kControl);
  const RuleId first = room.rules().add({.only = Traffic::kControl});
  const RuleId second = room.rules().add({.effect = Effect::kHold});
  const Talker& refused = a.connect({"b", 1}, "", Purpose::kControl);
  a.connect(address, "hello", Purpose::kControl);
  a.run([&] { ends.first.stream.reset(); });
  const auto local = b.pair(b, address);
  b.run([&] { local.first.say("spared"); });
  pass();
  room.rules().remove(second);
  pass(1h);
  EXPECT_EQ(local.second.heard, "spared");
  EXPECT_EQ(b.accepted.size(), 2U);
  EXPECT_EQ(refused.error, 0);
  EXPECT_EQ(ends.second.error, 0);

  room.rules().remove(first);
  pass();
  EXPECT_EQ(b.accepted.at(2).heard, "hello");
  EXPECT_EQ(refused.error, ECONNREFUSED);
  EXPECT_EQ(ends.second.error, EPIPE);
}

TEST_F(RoomTest, FaultSetOffByAWriteCatchesItAndDeliversItAfterItsSendersDeath) {
  const std::string text = pattern(200'000);
  const auto ends = a.pair(b, address);
  pass();
  RuleId id = 0;
  a.run([&] {
    ends.first.say(text);
    room.scheduler().at(room.now(), Priority::kFault, [&] {
      id = room.rules().add({.effect = Effect::kHold});
      a.process.kill();
    });
  });
  pass(1h);
  EXPECT_EQ(ends.second.heard, "");
  room.rules().remove(id);
  pass();
  EXPECT_TRUE(ends.second.heard == text);
  EXPECT_EQ(ends.second.error, ECONNRESET);
}

TEST_F(RoomTest, KilledSendersBytesOutliveAPartitionOnlyOnAStreamThatIsNotReset) {
  const auto data = a.pair(b, address);
  const auto control = a.pair(b, address, Purpose::kControl);
  pass();
  const RuleId id = room.rules().add({});
  a.run([&] { data.first.say("late"), control.first.say("late"); });
  pass();
  a.process.kill();
  room.rules().remove(id);
  pass();
  EXPECT_EQ(data.second.heard, "");
  EXPECT_EQ(data.second.error, ECONNRESET);
  EXPECT_EQ(control.second.heard, "late");
  EXPECT_EQ(control.second.error, EPIPE);
}

TEST_F(RoomTest, StreamTakesAsLongAsItsBandwidthSays) {
  const auto ends = a.pair(b, address);
  const TimePoint start = room.now();
  std::string bytes;
  bytes.resize(12'500'000, 'x');
  a.run([&] { ends.first.say(bytes); });
  ASSERT_TRUE(b.until([&] { return ends.second.heard.size() == 12'500'000; }));
  EXPECT_GT(room.now() - start, 1ms);
  EXPECT_LT(room.now() - start, 1.3ms);
}

TEST_F(RoomTest, SomeReadsAndWritesAreShort) {
  b.accepted_read = false;
  const auto ends = a.pair(b, address);
  pass();
  int short_writes = 0;
  int short_reads = 0;
  a.run([&] {
    for (int i = 0; i < 400; ++i) {
      ends.first.to_say.resize(ends.first.said + 200);
      ends.first.writeSome();
      short_writes += ends.first.said < ends.first.to_say.size() ? 1 : 0;
    }
  });
  pass();
  b.run([&] {
    std::array<std::byte, 100> space{};
    const std::span<std::byte> buffer(space);
    for (int i = 0; i < 400; ++i) short_reads += ends.second.stream->read({&buffer, 1}).bytes < 100;
  });
  EXPECT_NEAR(short_writes, 50, 25);
  EXPECT_NEAR(short_reads, 50, 25);
}

TEST(Room, SeedsInterleaveExecutorsDifferentlyAndEachKeepsItsOrder) {
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    Room room({.seed = seed});
    const auto process = room.addHost("a").startProcess();
    const std::array executors = {process->makeExecutor("x"), process->makeExecutor("y")};
    std::string order;
    for (const char letter : {'a', 'b'}) executors[0]->post([&order, letter] { order += letter; });
    for (const char digit : {'1', '2'}) executors[1]->post([&order, digit] { order += digit; });
    for (const auto& executor : executors) executor->start();
    room.scheduler().runFor(1s);
    orders.insert(order);
  }
  const std::set<std::string> legal = {"12ab", "1a2b", "1ab2", "a12b", "a1b2", "ab12"};
  EXPECT_TRUE(std::includes(legal.begin(), legal.end(), orders.begin(), orders.end()));
  EXPECT_GE(orders.size(), 3U);
}

std::uint64_t hashOfAConversation(std::uint64_t seed, char filler) {
  Room room({.seed = seed});
  Node a(room.addHost("a"));
  Node b(room.addHost("b"));
  room.rules().add({.effect = Effect::kDelay, .jitter = 1ms, .random = room.random("delay")});
  a.connect(b.listen({"b", 0}), std::string(1 << 20, filler));
  room.scheduler().runFor(1s);
  return room.trace().hash();
}

TEST(Room, TraceDependsOnTheSeedAndNotOnPayloads) {
  EXPECT_EQ(hashOfAConversation(1, 'x'), hashOfAConversation(1, 'y'));
  EXPECT_NE(hashOfAConversation(1, 'x'), hashOfAConversation(2, 'x'));
}

}  // namespace
}  // namespace moonquake::sim
