#include "engine/transports/common/attempt.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "engine/transports/common/slice_queue.h"
#include "engine/util/random.h"

namespace moonquake {
namespace {

class AttemptTest : public testing::Test {
 protected:
  static constexpr std::uint64_t kRemoteBase = 1 << 20;

  /// Each request is `gap` bytes after the one before it, at both ends.
  std::shared_ptr<Attempt> make(const std::vector<std::size_t>& lengths, std::size_t gap,
                                bool merge = false) {
    requests.clear();
    for (std::size_t at = 0; const std::size_t length : lengths) {
      requests.push_back({.source = &memory.at(at),
                          .target_offset = kRemoteBase + at,
                          .length = length,
                          .route = &route});
      at += length + gap;
    }
    return std::make_shared<Attempt>(requests, std::make_shared<Closure>([this] { ++signals; }),
                                     merge);
  }

  static void complete(Attempt& attempt, std::uint64_t offset, std::uint64_t bytes) {
    attempt.onSliceSent();
    attempt.onSliceCompleted(offset, bytes);
  }

  /// Reads the statuses run by run, as the core does.
  static std::vector<TransferStatusEnum> statuses(const Attempt& attempt) {
    std::vector<TransferStatusEnum> all;
    while (all.size() < attempt.taskCount()) {
      std::size_t count = SIZE_MAX;
      const TransferStatusEnum status = attempt.taskStatus(all.size(), count).s;
      all.insert(all.end(), count, status);
    }
    return all;
  }

  std::array<std::byte, 4096> memory{};
  TaskRoute route;
  std::vector<Request> requests;
  int signals = 0;
};

TEST_F(AttemptTest, MergesOnlyWhatIsContiguousAndOnlyIfAsked) {
  EXPECT_EQ(make({1, 2, 4}, 0)->extents().size(), 3);
  EXPECT_EQ(make({1, 2, 4}, 1, true)->extents().size(), 3);
  const auto merged = make({1, 2, 4}, 0, true);
  ASSERT_EQ(merged->extents().size(), 1);
  EXPECT_EQ(merged->longestExtent(), 7);
  complete(*merged, 0, 4);
  EXPECT_EQ(statuses(*merged), (std::vector{COMPLETED, COMPLETED, PENDING}));

  ++requests[2].target_offset;
  EXPECT_EQ(Attempt(requests, nullptr, true).extents().size(), 2);
}

TEST_F(AttemptTest, AFailureSparesCompletedTasksAndWaitsForSlicesInFlight) {
  const auto attempt = make({10, 10, 10}, 1);
  complete(*attempt, 10, 15);
  attempt->onSliceSent();
  attempt->fail(timeoutFailure());
  EXPECT_EQ(statuses(*attempt), (std::vector{PENDING, COMPLETED, PENDING}));
  attempt->onSliceReturned();
  EXPECT_EQ(statuses(*attempt), (std::vector{TIMEOUT, COMPLETED, TIMEOUT}));
  EXPECT_EQ(signals, 2);
  EXPECT_EQ(attempt->taskBytesBefore(0, 25), 10);
  EXPECT_EQ(attempt->taskBytesBefore(2, 25), 5);
  EXPECT_EQ(attempt->taskBytesBefore(2, 5), 0);
}

TEST_F(AttemptTest, NoTaskCompletesAfterACancellation) {
  const auto attempt = make({10, 10}, 1);
  attempt->onSliceSent();
  attempt->markCanceled();
  attempt->fail({FailureReason::kCanceled});
  attempt->onSliceCompleted(0, 10);
  EXPECT_EQ(statuses(*attempt), (std::vector{CANCELED, CANCELED}));
}

TEST_F(AttemptTest, SlicesCoverEachByteOnceAndATaskCompletesWithItsLastOne) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::size_t> lengths(1 + random.next() % 20);
    for (std::size_t& length : lengths) length = 1 + random.next() % 40;
    const auto attempt = make(lengths, random.next() % 2, random.next() % 2 == 0);
    SliceQueue queue;
    queue.add(attempt);
    std::vector<Slice> slices;
    while (queue.front() != nullptr) {
      if (random.next() % 8 == 0) queue.isolateFront();
      const std::uint64_t max_bytes = 1 + random.next() % 200;
      const std::size_t max_extents = 1 + random.next() % 6;
      const Slice& slice = slices.emplace_back(queue.take(max_bytes, max_extents));
      attempt->onSliceSent();
      std::size_t extents = 0;
      slice.forEachExtent([&extents](const Extent&) { ++extents; });
      ASSERT_LE(slice.length, max_bytes);
      ASSERT_LE(extents, max_extents);
    }

    std::vector<int> copies(memory.size());
    while (!slices.empty()) {
      std::swap(slices.back(), slices[random.next() % slices.size()]);
      slices.back().forEachExtent([&](const Extent& extent) {
        ASSERT_EQ(extent.local - memory.data(), extent.remote - kRemoteBase);
        for (std::uint64_t i = 0; i < extent.length; ++i) ++copies[extent.remote - kRemoteBase + i];
      });
      slices.back().complete();
      slices.pop_back();
      std::vector<TransferStatusEnum> expected;
      for (const Request& request : requests) {
        const auto first = copies.begin() + (request.target_offset - kRemoteBase);
        const bool all = std::all_of(first, first + request.length, [](int n) { return n == 1; });
        expected.push_back(all ? COMPLETED : PENDING);
      }
      ASSERT_EQ(statuses(*attempt), expected);
    }
    EXPECT_EQ(attempt->status().s, COMPLETED);
    EXPECT_EQ(std::ranges::count(copies, 1), attempt->length());
  }
}

}  // namespace
}  // namespace moonquake
