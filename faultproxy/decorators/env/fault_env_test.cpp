// The decorator's faults, over real sockets. That it is a faithful Env, with and without a delay,
// is in harness/sim/env_contract_test.cpp.
#include <gtest/gtest.h>
#include <moonquake/fault_env.h>

#include <cerrno>
#include <set>
#include <stdexcept>

#include "engine/testing/env_test_driver.h"
#include "faultproxy/network/stream_fault_table.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;
using test::Bench;
using test::pattern;
using test::Talker;

class FaultEnvTest : public testing::Test {
 protected:
  // What is not kept has arrived by the time that these have made a few round trips.
  void settle() {
    for (int i = 0; i < 10; ++i) near.run([] {}), far.run([] {});
  }

  static bool hears(Bench& bench, const Talker& talker, const std::string& text) {
    return bench.until([&] { return talker.heard == text; });
  }

  std::shared_ptr<FaultEnv> env = std::make_shared<FaultEnv>(Env::system());
  Bench near{env};
  Bench far{Env::system()};
  Address address = far.listen();
};

TEST_F(FaultEnvTest, StallsJustWhatAFaultSelectsAndResumes) {
  struct Case {
    const char* name;
    NetworkFault fault;
    bool stalls_sent;
    bool stalls_received;
  };
  const std::uint16_t other_port = address.port ^ 1;
  const std::vector<Case> cases = {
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
  for (const Case& c : cases) {
    SCOPED_TRACE(c.name);
    const auto ends = near.pair(far, address);
    const auto id = env->add(c.fault);
    near.run([&] { ends.first.say("out"); });
    far.run([&] { ends.second.say("in"); });
    settle();
    EXPECT_TRUE(hears(far, ends.second, c.stalls_sent ? "" : "out"));
    EXPECT_TRUE(hears(near, ends.first, c.stalls_received ? "" : "in"));
    const std::uint64_t hits = (c.stalls_sent ? 1 : 0) + (c.stalls_received ? 1 : 0);
    EXPECT_TRUE(near.until([&] { return env->hits(id) == hits; }));

    env->remove(id);
    EXPECT_TRUE(hears(far, ends.second, "out"));
    EXPECT_TRUE(hears(near, ends.first, "in"));
  }
}

TEST_F(FaultEnvTest, SelectsAnAcceptedStreamByItsListenersPurpose) {
  const auto ends = far.pair(near, near.listen({"127.0.0.1", 0}, Purpose::kControl));
  const auto by_address = env->add({.remote = Address{"127.0.0.1", 0}});
  const auto by_purpose = env->add({.purpose = Purpose::kControl});
  far.run([&] { ends.first.say("in"); });
  EXPECT_TRUE(near.until([&] { return env->hits(by_purpose) == 1; }));
  EXPECT_TRUE(hears(near, ends.second, ""));
  env->remove(by_purpose);
  EXPECT_TRUE(hears(near, ends.second, "in"));
  EXPECT_EQ(env->hits(by_address), 0U);
}

TEST_F(FaultEnvTest, ConnectWaitsForTheLastOfTwoFaults) {
  const auto first = env->add({});
  const auto second = env->add({.effect = NetworkFault::kHold});
  near.connect(address, "hello");
  env->remove(first);
  env->remove(first);
  settle();
  EXPECT_TRUE(far.holds([&] { return far.accepted.empty(); }));
  env->remove(second);
  EXPECT_TRUE(far.until([&] { return !far.accepted.empty() && far.accepted[0].heard == "hello"; }));
}

TEST_F(FaultEnvTest, DestroyedStreamsBytesArriveUnlessItWasResetInAPartition) {
  for (const auto& [effect, purpose] : {std::pair(NetworkFault::kHold, Purpose::kData),
                                        std::pair(NetworkFault::kPartition, Purpose::kData),
                                        std::pair(NetworkFault::kPartition, Purpose::kControl)}) {
    const auto ends = near.pair(far, address, purpose);
    const bool reset = purpose == Purpose::kData;
    const auto id = env->add({.effect = effect});
    near.run([&] { ends.first.say("late"); });
    ASSERT_TRUE(near.until([&] { return ends.first.said == 4; }));
    near.run([&] { ends.first.stream.reset(); });
    settle();
    EXPECT_TRUE(far.holds([&] { return ends.second.error == 0 && ends.second.heard.empty(); }));
    env->remove(id);
    EXPECT_TRUE(far.until([&] { return ends.second.error == (reset ? ECONNRESET : EPIPE); }));
    EXPECT_TRUE(hears(far, ends.second, reset && effect == NetworkFault::kPartition ? "" : "late"));
  }
}

TEST_F(FaultEnvTest, PeersCloseGoesUnnoticedUntilThePartitionEnds) {
  const auto ends = near.pair(far, address);
  const auto id = env->add({.direction = NetworkFault::kReceived});
  far.run([&] { ends.second.say("bye"), ends.second.stream.reset(); });
  ASSERT_TRUE(near.until([&] { return env->hits(id) == 2; }));
  near.run([&] { ends.first.say("still there?"); });
  EXPECT_TRUE(near.holds([&] { return ends.first.error == 0; }));
  env->remove(id);
  EXPECT_TRUE(near.until([&] { return ends.first.error == EPIPE; }));
  EXPECT_TRUE(hears(near, ends.first, "bye"));
}

TEST_F(FaultEnvTest, KeepsOnlySoMuch) {
  const std::string text = pattern(1 << 20);
  const auto ends = near.pair(far, address);
  const auto id = env->add({.effect = NetworkFault::kHold});
  near.run([&] { ends.first.say(text); });
  EXPECT_TRUE(near.until([&] { return ends.first.blocked && ends.first.said == 512 << 10; }));
  env->remove(id);
  EXPECT_TRUE(hears(far, ends.second, text));
}

TEST_F(FaultEnvTest, DelaysAddUpInEachDirection) {
  const auto ends = near.pair(far, address);
  env->add({.effect = NetworkFault::kDelay, .delay = 10ms});
  env->add({.effect = NetworkFault::kDelay, .delay = 20ms});
  TimePoint start = env->now();
  near.run([&] { ends.first.say("out"); });
  EXPECT_TRUE(hears(far, ends.second, "out"));
  EXPECT_GE(env->now() - start, 30ms);

  start = env->now();
  far.run([&] { ends.second.say("in"); });
  EXPECT_TRUE(hears(near, ends.first, "in"));
  EXPECT_GE(env->now() - start, 30ms);
  EXPECT_THROW(env->add({.jitter = -1ms}), std::invalid_argument);
}

TEST_F(FaultEnvTest, ThrottleIsSharedByStreamsAndLeavesNothingBehind) {
  const std::string text = pattern(30'000);
  const auto first = near.pair(far, address);
  const auto second = near.pair(far, address);
  const auto id = env->add({.effect = NetworkFault::kThrottle, .bytes_per_second = 1'000'000});
  TimePoint start = env->now();
  near.run([&] { first.first.say(text), second.first.say(text); });
  EXPECT_TRUE(hears(far, first.second, text) && hears(far, second.second, text));
  EXPECT_GE(env->now() - start, 50ms);

  start = env->now();
  far.run([&] { first.second.say(text), second.second.say(text); });
  EXPECT_TRUE(hears(near, first.first, text) && hears(near, second.first, text));
  EXPECT_GE(env->now() - start, 50ms);
  EXPECT_GT(env->hits(id), 0U);

  const auto crawl = env->add({.effect = NetworkFault::kThrottle, .bytes_per_second = 1});
  near.run([&] { first.first.say(text); });
  EXPECT_TRUE(hears(far, first.second, text + text.substr(0, 1448)));
  env->remove(crawl);
  EXPECT_TRUE(hears(far, first.second, text + text));
  EXPECT_THROW(env->add({.effect = NetworkFault::kThrottle}), std::invalid_argument);
}

TEST_F(FaultEnvTest, LostSegmentComesAfterItsRetransmissions) {
  const auto ends = near.pair(far, address);
  const auto id = env->add({.effect = NetworkFault::kLoss, .delay = 15ms, .limit = 2});
  const TimePoint start = env->now();
  near.run([&] { ends.first.say("out"), ends.first.say(" and on"); });
  EXPECT_TRUE(hears(far, ends.second, "out and on"));
  EXPECT_GE(env->now() - start, 30ms);
  EXPECT_EQ(env->hits(id), 2U);
  EXPECT_THROW(env->add({.effect = NetworkFault::kLoss}), std::invalid_argument);
  EXPECT_THROW(env->add({.chance = 1.5}), std::invalid_argument);
}

TEST_F(FaultEnvTest, ResetCutsJustTheStreamsThatItSelects) {
  const auto data = near.pair(far, address);
  const auto control =
      far.pair(near, near.listen({"127.0.0.1", 0}, Purpose::kControl), Purpose::kControl);
  const auto hold = env->add({.effect = NetworkFault::kHold});
  near.run([&] { data.first.say("kept"); });
  EXPECT_EQ(env->resetStreams({}, Address{"elsewhere", 0}), 0U);
  EXPECT_EQ(env->resetStreams(Purpose::kData, address), 1U);
  EXPECT_EQ(env->resetStreams(Purpose::kData), 0U);
  EXPECT_TRUE(near.until([&] { return data.first.error == ECONNRESET; }));
  EXPECT_TRUE(far.until([&] { return data.second.error != 0; }));
  env->remove(hold);
  EXPECT_TRUE(hears(far, data.second, ""));

  far.run([&] { control.first.say("spared"); });
  EXPECT_TRUE(hears(near, control.second, "spared"));
  far.run([&] { control.first.stream.reset(); });
  EXPECT_TRUE(near.until([&] { return control.second.error == EPIPE; }));
  EXPECT_EQ(env->resetStreams(), 0U);
}

TEST_F(FaultEnvTest, BytesStayWholeWhileAnotherThreadChangesFaults) {
  const std::string text = pattern(50'000);
  const auto ends = near.pair(far, address);
  std::string all;
  std::thread meddler([&] {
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
    near.run([&] { ends.first.say(text); });
    far.run([&] { ends.second.say(text); });
  }
  meddler.join();
  EXPECT_TRUE(hears(far, ends.second, all));
  EXPECT_TRUE(hears(near, ends.first, all));
}

TEST(NetworkPolicy, LossDrawsForEachSegment) {
  NetworkPolicy policy(1);
  const auto id = policy.add({.effect = NetworkFault::kLoss, .delay = 1ms, .chance = 0.2});
  EXPECT_GE(policy.hit({}, NetworkFault::kSent, 1448 * 4000), 3ms);
  EXPECT_NEAR(policy.hits(id), 1000, 150);  // A retransmission can be lost too: 0.2 / (1 - 0.2).
}

TEST(NetworkPolicy, JitterFollowsTheSeedAndStaysInRange) {
  const auto draw = [](std::uint64_t seed) {
    NetworkPolicy policy(seed);
    policy.add({.effect = NetworkFault::kDelay, .delay = 10ns, .jitter = 2ns});
    std::vector<Duration> delays(50);
    for (Duration& delay : delays) delay = policy.hit({}, NetworkFault::kSent);
    return delays;
  };
  const std::vector<Duration> delays = draw(1);
  EXPECT_EQ(delays, draw(1));
  EXPECT_NE(delays, draw(2));
  EXPECT_EQ(std::set(delays.begin(), delays.end()), (std::set<Duration>{10ns, 11ns, 12ns}));
}

}  // namespace
}  // namespace moonquake
