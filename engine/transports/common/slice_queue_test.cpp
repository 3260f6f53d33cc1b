#include "engine/transports/common/slice_queue.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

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

TEST_F(Queue, EachByteLandsOnceHoweverSlicesAreCutAndReturned) {
  std::mt19937 random(1);
  std::map<std::shared_ptr<Job>, std::vector<int>> landings;
  std::vector<Slice> in_flight;
  while (landings.size() < 200 || !queue.empty() || !in_flight.empty()) {
    const auto choice = random() % 8;
    if (choice == 0 && landings.size() < 200) {
      const auto job = add(static_cast<Priority>(random() % 3), 1 + random() % 300);
      landings[job].resize(job->length);
    } else if (choice < 4 && queue.front() != nullptr) {
      const std::uint64_t most = 1 + random() % 100;
      const Slice& slice = in_flight.emplace_back(queue.take(most));
      ASSERT_TRUE(slice.length > 0 && slice.length <= most);
      slice.job->sliceSent();
    } else if (!in_flight.empty()) {
      std::swap(in_flight[random() % in_flight.size()], in_flight.back());
      const Slice slice = in_flight.back();
      in_flight.pop_back();
      ASSERT_EQ(slice.job->status().s, PENDING);
      if (choice == 7) {
        queue.giveBack(slice);
        continue;
      }
      for (std::uint64_t i = 0; i < slice.length; ++i) ++landings[slice.job].at(slice.offset + i);
      slice.job->sliceLanded(slice.length);
    }
  }
  for (const auto& [job, counts] : landings) {
    EXPECT_EQ(job->status().s, COMPLETED);
    EXPECT_EQ(counts, std::vector(job->length, 1));
  }
}

}  // namespace
}  // namespace moonquake
