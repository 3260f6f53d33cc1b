// Tests FaultEnv's faults over real sockets. harness/sim/env_contract_test.cpp checks that it meets
// the Env contract, with and without a delay.
#include <gtest/gtest.h>
#include <moonquake/fault_env.h>

#include <cerrno>
#include <stdexcept>

#include "engine/testing/env_test_driver.h"
#include "faultproxy/decorators/env/stream_fault_table.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;
using test::EnvTestDriver;
using test::pattern;
using test::TestStream;

class FaultEnvTest : public testing::Test {
 protected:
  // Bytes that no fault holds back have arrived once both executors have made a few round trips.
  void waitForDelivery() {
    for (int i = 0; i < 10; ++i) local.run([] {}), remote.run([] {});
  }

  static bool receives(EnvTestDriver& driver, const TestStream& stream, const std::string& text) {
    return driver.waitUntil([&] { return stream.received == text; });
  }

  std::shared_ptr<FaultEnv> env = std::make_shared<FaultEnv>(Env::system());
  EnvTestDriver local{env};
  EnvTestDriver remote{Env::system()};
  Address address = remote.listen();
};

TEST_F(FaultEnvTest, StallsJustWhatAFaultSelectsAndResumes) {
  struct StallCase {
    const char* name;
    NetworkFault fault;
    bool stalls_sent;
    bool stalls_received;
  };
  const std::uint16_t other_port = address.port ^ 1;
  const std::vector<StallCase> cases = {
      {"everything", {}, true, true},
      {"hold", {.effect = NetworkFault::kHold}, true, true},
      {"sent", {.direction = NetworkFault::kSent}, true, false},
      {"received", {.direction = NetworkFault::kReceived}, false, true},
      {"its purpose", {.purpose = Purpose::kData}, true, true},
      {"another purpose", {.purpose = Purpose::kControl}, false, false},
      {"its address", {.remote = address}, true, true},
      {"its host", {.remote = Address{"127.0.0.1", 0}}, true, true},
      {"another port", {.remote = Address{"127.0.0.1", other_port}}, false, false},
      {"another host", {.remote = Address{"elsewhere", 0}}, false, false},
  };
  for (const StallCase& c : cases) {
    SCOPED_TRACE(c.name);
    const auto ends = local.connectPair(remote, address);
    const auto id = env->add(c.fault);
    local.run([&] { ends.first.send("out"); });
    remote.run([&] { ends.second.send("in"); });
    waitForDelivery();
    EXPECT_TRUE(receives(remote, ends.second, c.stalls_sent ? "" : "out"));
    EXPECT_TRUE(receives(local, ends.first, c.stalls_received ? "" : "in"));
    const std::uint64_t hits = (c.stalls_sent ? 1 : 0) + (c.stalls_received ? 1 : 0);
    EXPECT_TRUE(local.waitUntil([&] { return env->hits(id) == hits; }));

    env->remove(id);
    EXPECT_TRUE(receives(remote, ends.second, "out"));
    EXPECT_TRUE(receives(local, ends.first, "in"));
  }
}

TEST_F(FaultEnvTest, SelectsAnAcceptedStreamByItsListenersPurpose) {
  const auto ends = remote.connectPair(local, local.listen({"127.0.0.1", 0}, Purpose::kControl));
  const auto by_address = env->add({.remote = Address{"127.0.0.1", 0}});
  const auto by_purpose = env->add({.purpose = Purpose::kControl});
  remote.run([&] { ends.first.send("in"); });
  EXPECT_TRUE(local.waitUntil([&] { return env->hits(by_purpose) == 1; }));
  EXPECT_TRUE(receives(local, ends.second, ""));
  env->remove(by_purpose);
  EXPECT_TRUE(receives(local, ends.second, "in"));
  EXPECT_EQ(env->hits(by_address), 0U);
}

TEST_F(FaultEnvTest, ConnectWaitsForTheLastOfTwoFaults) {
  const auto first = env->add({});
  const auto second = env->add({.effect = NetworkFault::kHold});
  local.connect(address, "hello");
  env->remove(first);
  env->remove(first);
  waitForDelivery();
  EXPECT_TRUE(remote.evaluate([&] { return remote.accepted.empty(); }));
  env->remove(second);
  EXPECT_TRUE(remote.waitUntil(
      [&] { return !remote.accepted.empty() && remote.accepted[0].received == "hello"; }));
}

TEST_F(FaultEnvTest, DestroyedStreamsBytesArriveUnlessItWasResetInAPartition) {
  for (const auto& [effect, purpose] : {std::pair(NetworkFault::kHold, Purpose::kData),
                                        std::pair(NetworkFault::kPartition, Purpose::kData),
                                        std::pair(NetworkFault::kPartition, Purpose::kControl)}) {
    const auto ends = local.connectPair(remote, address, purpose);
    const bool reset = purpose == Purpose::kData;
    const auto id = env->add({.effect = effect});
    local.run([&] { ends.first.send("late"); });
    ASSERT_TRUE(local.waitUntil([&] { return ends.first.sent == 4; }));
    local.run([&] { ends.first.stream.reset(); });
    waitForDelivery();
    EXPECT_TRUE(
        remote.evaluate([&] { return ends.second.error == 0 && ends.second.received.empty(); }));
    env->remove(id);
    EXPECT_TRUE(
        remote.waitUntil([&] { return ends.second.error == (reset ? ECONNRESET : EPIPE); }));
    EXPECT_TRUE(
        receives(remote, ends.second, reset && effect == NetworkFault::kPartition ? "" : "late"));
  }
}

TEST_F(FaultEnvTest, PeersCloseGoesUnnoticedUntilThePartitionEnds) {
  const auto ends = local.connectPair(remote, address);
  const auto id = env->add({.direction = NetworkFault::kReceived});
  remote.run([&] { ends.second.send("bye"), ends.second.stream.reset(); });
  ASSERT_TRUE(local.waitUntil([&] { return env->hits(id) == 2; }));
  local.run([&] { ends.first.send("still there?"); });
  EXPECT_TRUE(local.evaluate([&] { return ends.first.error == 0; }));
  env->remove(id);
  EXPECT_TRUE(local.waitUntil([&] { return ends.first.error == EPIPE; }));
  EXPECT_TRUE(receives(local, ends.first, "bye"));
}

TEST_F(FaultEnvTest, BuffersABoundedAmount) {
  const std::string text = pattern(1 << 20);
  const auto ends = local.connectPair(remote, address);
  const auto id = env->add({.effect = NetworkFault::kHold});
  local.run([&] { ends.first.send(text); });
  EXPECT_TRUE(local.waitUntil([&] { return ends.first.blocked && ends.first.sent == 512 << 10; }));
  env->remove(id);
  EXPECT_TRUE(receives(remote, ends.second, text));
}

TEST_F(FaultEnvTest, DelaysAddUpInEachDirection) {
  const auto ends = local.connectPair(remote, address);
  env->add({.effect = NetworkFault::kDelay, .delay = 10ms});
  env->add({.effect = NetworkFault::kDelay, .delay = 20ms});
  TimePoint start = env->now();
  local.run([&] { ends.first.send("out"); });
  EXPECT_TRUE(receives(remote, ends.second, "out"));
  EXPECT_GE(env->now() - start, 30ms);

  start = env->now();
  remote.run([&] { ends.second.send("in"); });
  EXPECT_TRUE(receives(local, ends.first, "in"));
  EXPECT_GE(env->now() - start, 30ms);
  EXPECT_THROW(env->add({.jitter = -1ms}), std::invalid_argument);
}

TEST_F(FaultEnvTest, ThrottleIsSharedByStreamsAndLeavesNothingBehind) {
  const std::string text = pattern(30'000);
  const auto first = local.connectPair(remote, address);
  const auto second = local.connectPair(remote, address);
  const auto id = env->add({.effect = NetworkFault::kThrottle, .bytes_per_second = 1'000'000});
  TimePoint start = env->now();
  local.run([&] { first.first.send(text), second.first.send(text); });
  EXPECT_TRUE(receives(remote, first.second, text) && receives(remote, second.second, text));
  EXPECT_GE(env->now() - start, 50ms);

  start = env->now();
  remote.run([&] { first.second.send(text), second.second.send(text); });
  EXPECT_TRUE(receives(local, first.first, text) && receives(local, second.first, text));
  EXPECT_GE(env->now() - start, 50ms);
  EXPECT_GT(env->hits(id), 0U);

  const auto slowest = env->add({.effect = NetworkFault::kThrottle, .bytes_per_second = 1});
  local.run([&] { first.first.send(text); });
  EXPECT_TRUE(receives(remote, first.second, text + text.substr(0, 1448)));
  env->remove(slowest);
  EXPECT_TRUE(receives(remote, first.second, text + text));
  EXPECT_THROW(env->add({.effect = NetworkFault::kThrottle}), std::invalid_argument);
}

TEST_F(FaultEnvTest, LostSegmentComesAfterItsRetransmissions) {
  const auto ends = local.connectPair(remote, address);
  const auto id = env->add({.effect = NetworkFault::kLoss, .delay = 15ms, .limit = 2});
  const TimePoint start = env->now();
  local.run([&] { ends.first.send("out"), ends.first.send(" and on"); });
  EXPECT_TRUE(receives(remote, ends.second, "out and on"));
  EXPECT_GE(env->now() - start, 30ms);
  EXPECT_EQ(env->hits(id), 2U);
  EXPECT_THROW(env->add({.effect = NetworkFault::kLoss}), std::invalid_argument);
  EXPECT_THROW(env->add({.chance = 1.5}), std::invalid_argument);
}

TEST_F(FaultEnvTest, ResetBreaksOnlyTheStreamsThatItSelects) {
  const auto data = local.connectPair(remote, address);
  const auto control = remote.connectPair(local, local.listen({"127.0.0.1", 0}, Purpose::kControl),
                                          Purpose::kControl);
  const auto hold = env->add({.effect = NetworkFault::kHold});
  local.run([&] { data.first.send("kept"); });
  EXPECT_EQ(env->resetStreams({}, Address{"elsewhere", 0}), 0U);
  EXPECT_EQ(env->resetStreams(Purpose::kData, address), 1U);
  EXPECT_EQ(env->resetStreams(Purpose::kData), 0U);
  EXPECT_TRUE(local.waitUntil([&] { return data.first.error == ECONNRESET; }));
  EXPECT_TRUE(remote.waitUntil([&] { return data.second.error != 0; }));
  env->remove(hold);
  EXPECT_TRUE(receives(remote, data.second, ""));

  remote.run([&] { control.first.send("spared"); });
  EXPECT_TRUE(receives(local, control.second, "spared"));
  remote.run([&] { control.first.stream.reset(); });
  EXPECT_TRUE(local.waitUntil([&] { return control.second.error == EPIPE; }));
  EXPECT_EQ(env->resetStreams(), 0U);
}

TEST_F(FaultEnvTest, BytesStayIntactWhileAnotherThreadChangesFaults) {
  const std::string text = pattern(50'000);
  const auto ends = local.connectPair(remote, address);
  std::string all;
  std::thread fault_toggler([&] {
    for (unsigned i = 0; i < 200; ++i) {
      const auto id = env->add({.effect = static_cast<NetworkFault::Effect>(i % 5),
                                .direction = static_cast<NetworkFault::Direction>(i / 5 % 3),
                                .delay = 1us,
                                .jitter = 2ms,
                                .chance = 0.1,
                                .bytes_per_second = 10'000'000});
      std::this_thread::sleep_for(200us);
      env->remove(id);
    }
  });
  for (int i = 0; i < 100; ++i) {
    all += text;
    local.run([&] { ends.first.send(text); });
    remote.run([&] { ends.second.send(text); });
  }
  fault_toggler.join();
  EXPECT_TRUE(receives(remote, ends.second, all));
  EXPECT_TRUE(receives(local, ends.first, all));
}

TEST(StreamFaultTableTest, LossDrawsForEachSegment) {
  StreamFaultTable table({.remote_host = [](const auto&) { return HostId{1}; }});
  const RuleId id = table.add({.effect = RuleEffect::kLoss, .chance = 0.2});
  EXPECT_GE(table.evaluate(table.pathTo({}, Purpose::kData), kSegmentBytes * 4000), 3ms);
  EXPECT_NEAR(table.hits(id), 1000, 150);  // A retransmission can be lost too: 0.2 / (1 - 0.2).
}

}  // namespace
}  // namespace moonquake
