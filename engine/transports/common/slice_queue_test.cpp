#include "engine/transports/common/slice_queue.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace moonquake {
namespace {

class SliceQueueTest : public testing::Test {
 protected:
  static constexpr std::uint64_t kSlice = 64 << 10;
  using SlicesPerPriority = std::array<int, 3>;

  std::shared_ptr<Attempt> add(Priority priority, std::size_t length = std::size_t{1} << 40) {
    const Request request{.length = length, .priority = priority, .route = &route};
    auto attempt = std::make_shared<Attempt>(std::span(&request, 1), std::make_shared<Closure>());
    queue.add(attempt);
    return attempt;
  }

  Slice take() {
    const Attempt* expected = queue.front()->attempt.get();
    Slice slice = queue.take(kSlice);
    EXPECT_EQ(slice.attempt.get(), expected);
    slice.attempt->onSliceSent();
    return slice;
  }

  SlicesPerPriority countTaken(int slices) {
    SlicesPerPriority counts{};
    while (slices-- > 0) ++counts[take().attempt->priority];
    return counts;
  }

  TaskRoute route;
  SliceQueue queue;
};

TEST_F(SliceQueueTest, BusyPrioritiesShareSixteenToFourToOne) {
  for (const Priority priority : {PRIO_LOW, PRIO_MEDIUM, PRIO_HIGH}) add(priority);
  for (int round = 0; round < 3; ++round) EXPECT_EQ(countTaken(21), (SlicesPerPriority{16, 4, 1}));
}

TEST_F(SliceQueueTest, AnEarlierDeadlineGoesAheadOfLaterOnesOnly) {
  std::vector<std::shared_ptr<Attempt>> added;
  for (const int deadline : {10, 30, 30, 20, 10, 40}) {
    route.deadline = TimePoint(Duration(deadline));
    added.push_back(add(PRIO_MEDIUM, kSlice));
  }
  for (const int index : {0, 4, 3, 1, 2, 5}) EXPECT_EQ(take().attempt, added[index]) << index;
}

TEST_F(SliceQueueTest, HeldSlicesLetOthersPassAndReturnInOrder) {
  std::vector<std::shared_ptr<Attempt>> added;
  while (added.size() < 4) added.push_back(add(PRIO_MEDIUM, kSlice));
  queue.holdFront();
  queue.holdFront();
  EXPECT_EQ(take().attempt, added[2]);
  EXPECT_TRUE(queue.hasHeld());

  queue.releaseHeld();
  EXPECT_FALSE(queue.hasHeld());
  for (const int index : {0, 1, 3}) EXPECT_EQ(take().attempt, added[index]);
}

TEST_F(SliceQueueTest, AnIdlePriorityAccumulatesNoCredit) {
  add(PRIO_HIGH);
  EXPECT_EQ(countTaken(1000), (SlicesPerPriority{1000, 0, 0}));
  add(PRIO_LOW);
  EXPECT_EQ(countTaken(32), (SlicesPerPriority{30, 0, 2}));
}

TEST_F(SliceQueueTest, APriorityThatWasIdleForLongSurvivesClockWraparound) {
  constexpr std::uint64_t kHugeSlice = std::uint64_t{1} << 56;
  add(PRIO_LOW, 16 * kHugeSlice);
  for (int step = 0; step < 12; ++step) queue.take(kHugeSlice);
  take();
  add(PRIO_HIGH);
  EXPECT_EQ(countTaken(16), (SlicesPerPriority{16, 0, 0}));
}

TEST_F(SliceQueueTest, AnUrgentAttemptOvertakesALargeOneThatHasBegun) {
  add(PRIO_LOW);
  countTaken(1000);
  const auto urgent = add(PRIO_HIGH, 1);
  EXPECT_EQ(take().attempt, urgent);
}

TEST_F(SliceQueueTest, AStreamOfTinyUrgentAttemptsStarvesNobody) {
  add(PRIO_LOW);
  take();
  int low = 0;
  for (int i = 0; i < 2000; ++i) {
    add(PRIO_HIGH, 1);
    low += countTaken(1)[PRIO_LOW];
  }
  EXPECT_EQ(low, 1);
}

TEST_F(SliceQueueTest, OnePriorityKeepsItsOrderThroughReturnsAndDelays) {
  const std::vector attempts = {add(PRIO_LOW, 1), add(PRIO_LOW, 1), add(PRIO_LOW, 1),
                                add(PRIO_LOW, 1)};
  const Slice returned = take();
  queue.postponeFront();
  queue.postponeFront();
  EXPECT_EQ(queue.front()->attempt, attempts[3]);
  queue.resumePostponed();
  queue.requeue(returned);
  for (const auto& attempt : attempts) EXPECT_EQ(take().attempt, attempt);
  EXPECT_TRUE(queue.empty());
}

TEST_F(SliceQueueTest, EachByteCompletesOnceHoweverSlicesAreCutAndReturned) {
  std::mt19937 random(1);
  std::map<std::shared_ptr<Attempt>, std::vector<int>> completions;
  std::vector<Slice> in_flight;
  while (completions.size() < 200 || !queue.empty() || !in_flight.empty()) {
    const auto choice = random() % 8;
    if (choice == 0 && completions.size() < 200) {
      const auto attempt = add(static_cast<Priority>(random() % 3), 1 + random() % 300);
      completions[attempt].resize(attempt->length());
    } else if (choice < 4 && queue.front() != nullptr) {
      const std::uint64_t max_bytes = 1 + random() % 100;
      const Slice& slice = in_flight.emplace_back(queue.take(max_bytes));
      ASSERT_TRUE(slice.length > 0 && slice.length <= max_bytes);
      slice.attempt->onSliceSent();
    } else if (!in_flight.empty()) {
      std::swap(in_flight[random() % in_flight.size()], in_flight.back());
      const Slice slice = in_flight.back();
      in_flight.pop_back();
      ASSERT_EQ(slice.attempt->status().s, PENDING);
      if (choice == 7) {
        queue.requeue(slice);
        continue;
      }
      for (std::uint64_t i = 0; i < slice.length; ++i)
        ++completions[slice.attempt].at(slice.offset + i);
      slice.complete();
    }
  }
  for (const auto& [attempt, counts] : completions) {
    EXPECT_EQ(attempt->status().s, COMPLETED);
    EXPECT_EQ(counts, std::vector(attempt->length(), 1));
  }
}

}  // namespace
}  // namespace moonquake
