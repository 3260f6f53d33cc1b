#include "engine/control/missed_deadlines.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <vector>

namespace moonquake {
namespace {

using namespace std::chrono_literals;

class MissedDeadlinesTest : public testing::Test {
 protected:
  static constexpr std::uint64_t kBytes = 4096;

  MissedDeadlines::Demand task(Duration timeout = 1ms, std::uint64_t bytes = kBytes) const {
    return {{Request::WRITE, PRIO_MEDIUM, false, false}, now_, now_ + timeout, bytes};
  }
  TransportType choose(const MissedDeadlines::Demand& demand) {
    return missed_.choose(demand, RDMA, maskOf(TCP), kTransportTypes, 3200ms);
  }
  void miss(TransportType type, int times) {
    for (; times > 0; --times, now_ += 1ms) missed_.onMissed(type, task());
  }
  /// Returns how many tasks, one each `period`, went by before each of the next trials.
  std::vector<int> gapsBetweenTrials(Duration period, int trials) {
    std::vector<int> gaps(trials);
    for (int& gap : gaps) {
      for (now_ += period; choose(task()) != RDMA; now_ += period) ++gap;
    }
    return gaps;
  }

  TimePoint now_{};
  MissedDeadlines missed_;
};

TEST_F(MissedDeadlinesTest, TwoMissesInARowRuleATransportOut) {
  EXPECT_FALSE(missed_.mayConcern(task()));
  miss(RDMA, 1);
  EXPECT_EQ(choose(task()), RDMA);
  miss(RDMA, 1);
  EXPECT_TRUE(missed_.mayConcern(task()));
  EXPECT_EQ(choose(task()), TCP);
  EXPECT_EQ(missed_.choose(task(), RDMA, 0, kTransportTypes, 1s), RDMA);
}

TEST_F(MissedDeadlinesTest, TasksThatWereOutstandingTogetherCountOnce) {
  for (int i = 0; i < 9; ++i, now_ += 100us) missed_.onMissed(RDMA, task());
  EXPECT_EQ(choose(task()), RDMA);
}

TEST_F(MissedDeadlinesTest, EasierTasksAndOtherKindsStayAndProveNothing) {
  miss(RDMA, 2);
  MissedDeadlines::Demand read = task();
  std::get<Request::OpCode>(read.kind) = Request::READ;
  for (const auto& other : {task(1ms + 1ns), task(1ms, kBytes - 1), read}) {
    EXPECT_EQ(choose(other), RDMA);
    missed_.onCompleted(RDMA, other);
  }
  missed_.onCompleted(TCP, task());
  EXPECT_EQ(choose(task()), TCP);
  missed_.onCompleted(RDMA, task());
  EXPECT_EQ(choose(task()), RDMA);
  EXPECT_FALSE(missed_.mayConcern(task()));
}

TEST_F(MissedDeadlinesTest, TransportsThatAllMissTakeTurns) {
  miss(RDMA, 2);
  miss(TCP, 2);
  EXPECT_EQ(choose(task()), RDMA);
  miss(RDMA, 1);
  EXPECT_EQ(choose(task()), TCP);
}

TEST_F(MissedDeadlinesTest, TheTrialsOfASlowFlowBackOffInTasks) {
  miss(RDMA, 2);
  EXPECT_EQ(gapsBetweenTrials(10s, 7), (std::vector{2, 4, 8, 16, 32, 64, 64}));
}

TEST_F(MissedDeadlinesTest, TheTrialsOfAFastFlowBackOffInTime) {
  miss(RDMA, 2);
  EXPECT_EQ(gapsBetweenTrials(1ms, 7), (std::vector{99, 199, 399, 799, 1599, 3199, 3199}));
}

}  // namespace
}  // namespace moonquake
