// Tests the three parts that make a run reproducible: the scheduler, the random streams and the
// event trace.
#include "harness/sim/event_scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>
#include <string>
#include <tuple>

#include "harness/sim/event_trace.h"
#include "harness/sim/named_random.h"

namespace moonquake::sim {
namespace {

using namespace std::chrono_literals;

TEST(Scheduler, OrdersByTimeThenPriorityThenArming) {
  EventScheduler scheduler;
  std::string order;
  const auto note = [&](Duration time, EventPriority priority, char letter) {
    scheduler.at(TimePoint(time), priority, [&order, letter] { order += letter; });
  };
  note(2s, EventPriority::kFault, 'g');
  note(1s, EventPriority::kLast, 'f');
  scheduler.at(TimePoint(1s), EventPriority::kSystem, [&] {
    order += 'c';
    note(0s, EventPriority::kFault, 'd');
  });
  note(1s, EventPriority::kSystem, 'e');
  note(1s, EventPriority::kWorkload, 'b');
  note(1s, EventPriority::kFault, 'a');
  while (scheduler.step()) {
  }
  EXPECT_EQ(order, "abcdefg");
  EXPECT_EQ(scheduler.now(), TimePoint(2s));
}

TEST(Scheduler, IdleTimeCostsNoEventAndALimitIsIncluded) {
  EventScheduler scheduler;
  scheduler.at(TimePoint(1000h), EventPriority::kSystem, [] {});
  scheduler.runFor(1000h - 1ns);
  EXPECT_EQ(scheduler.events(), 0U);
  EXPECT_EQ(scheduler.now(), TimePoint(1000h - 1ns));
  EXPECT_EQ(scheduler.next(), TimePoint(1000h));
  scheduler.runFor(1ns);
  EXPECT_EQ(scheduler.events(), 1U);
  EXPECT_EQ(scheduler.next(), std::nullopt);
}

TEST(Scheduler, AgreesWithASortedSetUnderRandomArmingAndCancelling) {
  EventScheduler scheduler;
  Random random(1);
  std::set<std::tuple<TimePoint, int, std::size_t>> model;
  std::deque<Alarm> alarms;
  std::size_t fired = 0;
  for (std::size_t i = 0; i < 64; ++i) {
    alarms.emplace_back(scheduler, EventPriority::kSystem, [&fired, i] { fired = i; });
  }
  for (int turn = 0; turn < 20'000; ++turn) {
    const std::size_t which = random.below(alarms.size());
    std::erase_if(model, [&](const auto& entry) { return std::get<2>(entry) == which; });
    if (random.chance(0.2)) {
      alarms[which].cancel();
    } else {
      const TimePoint when = scheduler.now() + random.between(0ns, 50ns);
      alarms[which].arm(when);
      model.emplace(when, turn, which);
    }
    if (model.empty() || random.chance(0.7)) continue;
    ASSERT_TRUE(scheduler.step());
    ASSERT_EQ(fired, std::get<2>(*model.begin()));
    ASSERT_EQ(scheduler.now(), std::get<0>(*model.begin()));
    model.erase(model.begin());
  }
}

// These are the published first outputs of SplitMix64 for this seed. If they change, no recorded
// seed replays.
TEST(Random, IsSplitMix64) {
  Random random(1234567);
  EXPECT_EQ(random.next(), 6457827717110365317U);
  EXPECT_EQ(random.next(), 3203168211198807973U);
}

TEST(Random, NamedStreamsDependOnSeedAndNameAlone) {
  Random parent(7);
  const std::uint64_t first = namedRandom(parent, "flow 1").next();
  parent.next();
  EXPECT_EQ(namedRandom(parent, "flow 1").next(), first);
  EXPECT_NE(namedRandom(parent, "flow 2").next(), first);
  EXPECT_NE(namedRandom(8, "flow 1").next(), first);
}

TEST(Random, RangesIncludeBothEndsAndChancesComeOutRight) {
  Random random(3);
  std::set<std::uint64_t> numbers;
  std::set<Duration> times;
  int hits = 0;
  for (int i = 0; i < 10'000; ++i) {
    numbers.insert(random.between(5, 7));
    times.insert(random.between(-1ns, 0ns));
    hits += random.chance(0.25) ? 1 : 0;
    ASSERT_TRUE(random.chance(1));
    ASSERT_FALSE(random.chance(0));
  }
  EXPECT_EQ(numbers, (std::set<std::uint64_t>{5, 6, 7}));
  EXPECT_EQ(times, (std::set<Duration>{-1ns, 0ns}));
  EXPECT_NEAR(hits, 2500, 150);
  EXPECT_EQ(Random(3).between(0, UINT64_MAX), Random(3).next());
}

TEST(Trace, EveryPartOfAnEventCountsHoweverLongAgo) {
  const auto hash = [](Duration time, const std::string& who, const char* what,
                       std::uint64_t value) {
    EventScheduler scheduler;
    EventTrace trace(scheduler);
    scheduler.runFor(time);
    trace.add(who, what, {value});
    scheduler.runUntil(TimePoint(1h));
    for (int i = 0; i < 2000; ++i) trace.add("filler", "event");
    return trace.hash();
  };
  const std::string long_name(20'000, 'x');
  const std::set hashes = {hash(1s, "ab", "c", 1),
                           hash(2s, "ab", "c", 1),
                           hash(1s, "a", "bc", 1),
                           hash(1s, "ab", "d", 1),
                           hash(1s, "ab", "c", 2),
                           hash(1s, "xb", "c", 1),
                           hash(1s, long_name + "a", "c", 1),
                           hash(1s, long_name + "b", "c", 1)};
  EXPECT_EQ(hashes.size(), 8U);
  EXPECT_TRUE(hashes.contains(hash(1s, "ab", "c", 1)));
}

TEST(Trace, WritesALineForEachEventWithoutChangingTheHash) {
  EventScheduler scheduler;
  EventTrace quiet(scheduler);
  EventTrace written(scheduler);
  std::string text;
  written.writeTo([&](std::string_view line) { text = line; });
  scheduler.runFor(2s + 12345ns);
  quiet.add("decode", "stream.read", {3, 4096});
  written.add("decode", "stream.read", {3, 4096});
  EXPECT_EQ(text, "2.000012345 decode stream.read 3 4096");
  EXPECT_EQ(written.hash(), quiet.hash());
}

}  // namespace
}  // namespace moonquake::sim
