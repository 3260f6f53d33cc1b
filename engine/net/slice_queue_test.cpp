#include "engine/net/slice_queue.h"

#include <gtest/gtest.h>

namespace moonquake {
namespace {

class Queue : public testing::Test {
 protected:
  static constexpr std::uint64_t kSlice = 64 << 10;
  using Shares = std::array<int, 3>;

  std::shared_ptr<Job> add(Priority priority, std::size_t length = std::size_t{1} << 40) {
    const Request request{.length = length, .priority = priority, .route = &route};
    auto job = std::make_shared<Job>(request, std::make_shared<Closure>());
    queue.add(job);
    return job;
  }

  Slice take() {
    const Job* shown = queue.front()->job.get();
    Slice slice = queue.take(kSlice);
    EXPECT_EQ(slice.job.get(), shown);
    slice.job->sliceSent();
    return slice;
  }

  Shares share(int slices) {
    Shares shares{};
    while (slices-- > 0) ++shares[take().job->priority];
    return shares;
  }

  Route route;
  SliceQueue queue;
};

TEST_F(Queue, BusyPrioritiesShareSixteenToFourToOne) {
  for (const Priority priority : {PRIO_LOW, PRIO_MEDIUM, PRIO_HIGH}) add(priority);
  for (int round = 0; round < 3; ++round) EXPECT_EQ(share(21), (Shares{16, 4, 1}));
}

TEST_F(Queue, AnIdlePrioritySavesNothingUp) {
  add(PRIO_HIGH);
  EXPECT_EQ(share(1000), (Shares{1000, 0, 0}));
  add(PRIO_LOW);
  EXPECT_EQ(share(32), (Shares{30, 0, 2}));
}

TEST_F(Queue, APriorityThatWasIdleForAgesIsNotInDebt) {
  constexpr std::uint64_t kAnAge = std::uint64_t{1} << 56;
  add(PRIO_LOW, 16 * kAnAge);
  for (int age = 0; age < 12; ++age) queue.take(kAnAge);
  take();
  add(PRIO_HIGH);
  EXPECT_EQ(share(16), (Shares{16, 0, 0}));
}

TEST_F(Queue, AnUrgentJobOvertakesALargeOneThatHasBegun) {
  add(PRIO_LOW);
  share(1000);
  const auto urgent = add(PRIO_HIGH, 1);
  EXPECT_EQ(take().job, urgent);
}

TEST_F(Queue, AStreamOfTinyUrgentJobsStarvesNobody) {
  add(PRIO_LOW);
  take();
  int low = 0;
  for (int i = 0; i < 2000; ++i) {
    add(PRIO_HIGH, 1);
    low += share(1)[PRIO_LOW];
  }
  EXPECT_EQ(low, 1);
}

TEST_F(Queue, OnePriorityKeepsItsOrderThroughReturnsAndDelays) {
  const std::vector jobs = {add(PRIO_LOW, 1), add(PRIO_LOW, 1), add(PRIO_LOW, 1), add(PRIO_LOW, 1)};
  const Slice returned = take();
  queue.setAside();
  queue.setAside();
  EXPECT_EQ(queue.front()->job, jobs[3]);
  queue.takeBack();
  queue.giveBack(returned);
  for (const auto& job : jobs) EXPECT_EQ(take().job, job);
  EXPECT_TRUE(queue.empty());
}

}  // namespace
}  // namespace moonquake
