// What env.h promises, held against every Env. The simulator is only worth something while it and
// the real thing pass the same tests.
#include <gtest/gtest.h>
#include <moonquake/fault_env.h>

#include <cerrno>
#include <numeric>
#include <set>

#include "engine/testing/env_test_driver.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {
namespace {

using namespace std::chrono_literals;
using test::Bench;
using test::pattern;
using test::Talker;

struct Subject {
  const char* name;
  bool simulated = false;
  bool decorated = false;
  bool delayed = false;
};

constexpr std::array<Subject, 5> kSubjects = {{
    {.name = "system"},
    {.name = "simulated", .simulated = true},
    {.name = "decorated", .decorated = true},
    {.name = "delayed", .decorated = true, .delayed = true},
    {.name = "simulated_and_delayed", .simulated = true, .decorated = true, .delayed = true},
}};

class EnvContract : public testing::TestWithParam<Subject> {
 protected:
  std::shared_ptr<Env> makeEnv() {
    std::shared_ptr<Env> inner = Env::system();
    if (GetParam().simulated) inner = room.addHost("host").startProcess();
    if (!GetParam().decorated) return inner;
    auto outer = std::make_shared<FaultEnv>(inner);
    if (GetParam().delayed) {
      outer->add({.effect = NetworkFault::kDelay, .delay = 200us, .jitter = 200us});
    }
    return outer;
  }

  void idle() {
    if (GetParam().simulated) return room.scheduler().runFor(100us);
    std::this_thread::sleep_for(100us);
  }

  // Once a later timer has fired, so has every earlier one that is going to.
  void pass(Duration time) {
    bool fired = false;
    std::unique_ptr<Timer> timer;
    bench.run([&] {
      timer = executor.makeTimer([&] { fired = true; });
      timer->arm(env->now() + time);
    });
    EXPECT_TRUE(bench.until([&] { return fired; }));
    bench.run([&] { timer.reset(); });
  }

  Room room;
  std::shared_ptr<Env> env = makeEnv();
  Bench bench{env, [this] { idle(); }};
  Executor& executor = *bench.executor;
};

TEST_P(EnvContract, RunsClosuresInOrderAndOnlyAfterStart) {
  std::vector<int> order;
  std::atomic<int> count = 0;
  const auto other = env->makeExecutor("other");
  for (int i = 0; i < 100; ++i) other->post([&, i] { order.push_back(i), ++count; });
  pass(2ms);
  EXPECT_EQ(count, 0);
  other->start();
  ASSERT_TRUE(bench.until([&] { return count == 100; }));
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
}

TEST_P(EnvContract, StopRunsWhatIsPostedWaitsForNoTimerAndDropsTheRest) {
  int runs = 0;
  const auto other = env->makeExecutor("other");
  const auto timer = other->makeTimer([&] { runs += 100; });
  timer->arm(env->now() + 1h);
  other->start();
  other->post([&] { other->post([&] { other->post([&] { ++runs; }); }); });
  other->stop();
  EXPECT_EQ(runs, 1);

  const auto capture = std::make_shared<int>();
  other->post([&, capture] { ++runs; });
  EXPECT_EQ(capture.use_count(), 1);
  other->stop();
  other->start();
  pass(2ms);
  EXPECT_EQ(runs, 1);
}

TEST_P(EnvContract, DestructorStopsButRunsNothingWithoutStart) {
  int runs = 0;
  env->makeExecutor("never started")->post([&] { runs += 100; });
  auto other = env->makeExecutor("other");
  other->start();
  other->post([&] { ++runs; });
  other.reset();
  EXPECT_EQ(runs, 1);
}

TEST_P(EnvContract, NothingMayBlockOnAnExecutor) {
  EXPECT_FALSE(bench.holds([&] { return env->mayBlock(); }));
  EXPECT_EQ(env->mayBlock(), !GetParam().simulated);
}

TEST_P(EnvContract, RandomNumbersDiffer) {
  std::set<std::uint64_t> seen;
  for (int i = 0; i < 100; ++i) seen.insert(env->random());
  EXPECT_EQ(seen.size(), 100U);
}

TEST_P(EnvContract, TimerFiresOnceNeverEarlyAndAsLastArmed) {
  std::vector<TimePoint> fired;
  TimePoint due;
  std::unique_ptr<Timer> timer;
  bench.run([&] {
    timer = executor.makeTimer([&] { fired.push_back(env->now()); });
    timer->arm(TimePoint{});
    EXPECT_TRUE(fired.empty());
    timer->arm(TimePoint::max());
    timer->arm(due = env->now() + 3ms);
  });
  pass(6ms);
  bench.run([&] { timer.reset(); });
  ASSERT_EQ(fired.size(), 1U);
  EXPECT_GE(fired[0], due);
}

// Timers of one instant have all expired by the time that the first handler runs.
TEST_P(EnvContract, ExpiredTimerCanStillBeCancelledPutOffOrDestroyed) {
  int runs = 0;
  std::array<std::unique_ptr<Timer>, 4> timers;
  bench.run([&] {
    const TimePoint due = env->now() + 1ms;
    for (std::size_t i = 0; i < timers.size(); ++i) {
      timers[i] = executor.makeTimer([&, i, capture = std::string(100, 'x')] {
        if (++runs > 1) return;
        timers[(i + 1) % 4]->cancel();
        timers[(i + 2) % 4]->arm(env->now() + 1h);
        timers[(i + 3) % 4].reset();
        timers[i].reset();
        EXPECT_EQ(capture, std::string(100, 'x'));
      });
      timers[i]->arm(due);
    }
  });
  pass(4ms);
  bench.run([&] { timers = {}; });
  EXPECT_EQ(runs, 1);
}

TEST_P(EnvContract, BusyExecutorStillServesTimers) {
  bool done = false;
  Closure spin = [&] {
    if (!done) executor.post(spin);
  };
  executor.post(spin);
  pass(1ms);
  bench.run([&] { done = true; });
  EXPECT_TRUE(bench.holds([&] { return done; }));
}

TEST_P(EnvContract, StreamCarriesBytesBothWaysInOrder) {
  const std::string text = pattern(3 << 20);
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] { ends.first.say(text), ends.second.say("!" + text); });
  ASSERT_TRUE(bench.until([&] {
    return ends.first.heard.size() > text.size() && ends.second.heard.size() >= text.size();
  }));
  EXPECT_TRUE(bench.holds([&] { return ends.first.heard == "!" + text; }));
  EXPECT_TRUE(bench.holds([&] { return ends.second.heard == text; }));
}

TEST_P(EnvContract, WriterBlocksUntilThePeerReads) {
  bench.accepted_read = false;
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] { ends.first.say(std::string(24 << 20, 'x')); });
  pass(20ms);
  EXPECT_TRUE(bench.until([&] { return ends.first.blocked && ends.first.said > 0; }));
  bench.run([&] { ends.second.reading = true, ends.second.pump(); });
  EXPECT_TRUE(bench.until([&] { return ends.second.heard.size() == 24 << 20; }));
}

TEST_P(EnvContract, EndOfStreamFollowsTheDataAndIsFinal) {
  Talker& caller = bench.connect(bench.listen(), "last words", Purpose::kControl);
  ASSERT_TRUE(bench.until([&] { return caller.said == 10; }));
  bench.run([&] { caller.stream.reset(); });
  ASSERT_TRUE(bench.until([&] { return !bench.accepted.empty() && bench.accepted[0].error != 0; }));
  bench.run([&] {
    Talker& callee = bench.accepted[0];
    EXPECT_EQ(callee.heard, "last words");
    EXPECT_EQ(callee.error, EPIPE);
    callee.to_say = "too late";
    EXPECT_FALSE(callee.writeSome());
    EXPECT_EQ(callee.error, EPIPE);
  });
}

TEST_P(EnvContract, DialledDataStreamIsResetBehindWhatHasArrived) {
  bench.accepted_read = false;
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] { ends.first.say("last words"); });
  pass(5ms);
  bench.run([&] { ends.first.stream.reset(); });
  pass(5ms);
  bench.run([&] { ends.second.reading = true, ends.second.pump(); });
  EXPECT_TRUE(bench.until([&] { return ends.second.error == ECONNRESET; }));
  EXPECT_TRUE(bench.holds([&] { return ends.second.heard == "last words"; }));
}

TEST_P(EnvContract, ReadThatIsNotAllowedTakesNothing) {
  bench.accepted_read = false;
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] { ends.first.say("xy"); });
  std::array<std::byte, 1> space{};
  const std::span<std::byte> buffer(space);
  const auto read = [&](bool allowed) {
    return ends.second.stream->readIf({&buffer, 1}, [allowed] { return allowed; }).bytes;
  };
  EXPECT_TRUE(bench.until([&] { return read(true) == 1; }));
  pass(5ms);
  EXPECT_TRUE(bench.holds([&] { return read(false) == 0 && space[0] == std::byte{'x'}; }));
  EXPECT_TRUE(bench.until([&] { return read(true) == 1 && space[0] == std::byte{'y'}; }));
}

TEST_P(EnvContract, BlockedWriterLearnsThatThePeerHasGone) {
  bench.accepted_read = false;
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] {
    ends.first.reading = false;
    ends.second.say("uses up the wake-up that the first read asked for");
    ends.first.say(std::string(24 << 20, 'x'));
  });
  pass(20ms);
  ASSERT_TRUE(bench.until([&] { return ends.first.blocked && ends.first.said > 0; }));
  bench.run([&] { ends.second.stream.reset(); });
  EXPECT_TRUE(
      bench.until([&] { return ends.first.error == ECONNRESET || ends.first.error == EPIPE; }));
}

TEST_P(EnvContract, PortRefusesOnceItsListenerIsGoneAndCanBeTakenAgain) {
  const Address address = bench.listen();
  const auto ends = bench.pair(bench, address);
  bench.run([&] {
    std::unique_ptr<Listener> second;
    const Status taken = executor.listen(address, Purpose::kData, [](auto) {}, second);
    EXPECT_NE(taken.message().find("already in use"), std::string::npos) << taken;
    EXPECT_EQ(second, nullptr);
    bench.listeners.clear();
    ends.second.stream.reset();
  });
  Talker& refused = bench.connect(address, "anyone?");
  EXPECT_TRUE(bench.until([&] { return refused.error == ECONNREFUSED; }));

  bench.connect(bench.listen(address), "again");
  EXPECT_TRUE(bench.until([&] { return bench.accepted.back().heard == "again"; }));
}

TEST_P(EnvContract, HandlerThatIsSetLateGetsTheWakeupThatWasOwed) {
  const auto ends = bench.pair(bench, bench.listen());
  bench.run([&] { ends.second.stream->setHandler(nullptr), ends.first.say("hello"); });
  pass(5ms);
  bench.run([&] {
    ends.second.stream->setHandler([&] { ends.second.pump(); });
    EXPECT_EQ(ends.second.heard, "");
  });
  EXPECT_TRUE(bench.until([&] { return ends.second.heard == "hello"; }));
}

TEST_P(EnvContract, HandlersMayDestroyTheirStreamAndListener) {
  int accepts = 0;
  int wakeups = 0;
  std::unique_ptr<Listener> listener;
  std::unique_ptr<Stream> stream;
  const auto on_accept = [&, capture = std::string(100, 'x')](std::unique_ptr<Stream>) {
    listener.reset();
    accepts += capture[0] == 'x' ? 1 : 100;
  };
  std::array<std::unique_ptr<Stream>, 2> others;
  bench.run([&] {
    ASSERT_TRUE(executor.listen({"127.0.0.1", 0}, Purpose::kData, on_accept, listener).ok());
    const Address address{"127.0.0.1", listener->port()};
    for (auto& other : others) other = executor.connect(address, Purpose::kData);
    stream = executor.connect(address, Purpose::kData);
    stream->setHandler([&, capture = std::string(100, 'x')] {
      stream.reset();
      wakeups += capture[0] == 'x' ? 1 : 100;
    });
    std::array<std::byte, 1> space{};
    const std::span<std::byte> buffer(space);
    EXPECT_EQ(stream->read({&buffer, 1}).error, 0);
  });
  EXPECT_TRUE(bench.until([&] { return accepts > 0 && wakeups > 0; }));
  pass(5ms);
  bench.run([&] { others = {}; });
  EXPECT_EQ(accepts, 1);
  EXPECT_EQ(wakeups, 1);
}

INSTANTIATE_TEST_SUITE_P(, EnvContract, testing::ValuesIn(kSubjects),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace moonquake::sim
