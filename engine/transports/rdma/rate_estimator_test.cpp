#include "engine/transports/rdma/rate_estimator.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <random>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

class RateEstimatorTest : public testing::Test {
 protected:
  /// With the 4 KiB that a work request costs, this makes 64 KiB.
  static constexpr std::uint64_t kBytes = 60 << 10;

  static double micros(Duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  }

  void send(Duration time, int count = 1) {
    for (int i = 0; i < count; ++i) {
      rate_.onPosted(kBytes, now_);
      rate_.onCompleted(now_ += time);
    }
  }

  TimePoint now_{1h};
  RateEstimator rate_;
};

TEST_F(RateEstimatorTest, AssumesEightyGigabitsUntilTheFirstSample) {
  rate_.onPosted(kBytes, now_);
  EXPECT_FALSE(rate_.measured());
  EXPECT_EQ(rate_.timeToSend(10'000'000 - 4096), 1ms);
}

TEST_F(RateEstimatorTest, FirstSampleReplacesTheAssumption) {
  send(100us);
  EXPECT_TRUE(rate_.measured());
  EXPECT_EQ(rate_.timeToSend(kBytes), 100us);
}

TEST_F(RateEstimatorTest, AWorkRequestCostsFourKibibytesMoreThanItsPayload) {
  send(160us);
  EXPECT_EQ(rate_.timeToSend(0), 10us);
  EXPECT_EQ(rate_.timeToSend(4096), 20us);
}

TEST_F(RateEstimatorTest, ACompletionThatTookNoTimeDoesNotMakeWorkFree) {
  send(0ns);
  EXPECT_GT(rate_.timeToSend(1 << 20), 0ns);
}

TEST_F(RateEstimatorTest, IdleTimeDoesNotCount) {
  send(100us);
  now_ += 10s;
  EXPECT_EQ(rate_.timeToFinish(kBytes, now_), 100us);
  send(100us);
  EXPECT_NEAR(micros(rate_.timeToSend(kBytes)), 100, 0.01);
}

TEST_F(RateEstimatorTest, QueuedWorkLeavesOldestFirst) {
  rate_.onPosted(kBytes, now_);
  rate_.onPosted(0, now_ + 50us);
  EXPECT_EQ(rate_.lastProgressAt(), now_);
  EXPECT_EQ(rate_.queuedCost(), 68 << 10);
  rate_.onCompleted(now_ += 160us);
  EXPECT_EQ(rate_.lastProgressAt(), now_);
  EXPECT_EQ(rate_.timeToDrain(), 10us);
  rate_.onCompleted(now_ += 10us);
  EXPECT_EQ(rate_.queuedCost(), 0);
  EXPECT_EQ(rate_.timeToDrain(), 0ns);
}

TEST_F(RateEstimatorTest, TimeToFinishAddsTheQueueAndTheSilence) {
  send(100us);
  for (int i = 0; i < 3; ++i) rate_.onPosted(kBytes, now_);
  EXPECT_EQ(rate_.timeToFinish(kBytes, now_), 400us);
  EXPECT_EQ(rate_.timeToFinish(kBytes, now_ + 5ms), 5400us);
  EXPECT_EQ(rate_.timeToDrain(), 300us);
}

TEST_F(RateEstimatorTest, OnALatencyBoundPathNewWorkOverlapsTheQueue) {
  send(100us);
  EXPECT_EQ(rate_.timeToFinishIfLatencyBound(kBytes, now_), 100us);
  for (int i = 0; i < 3; ++i) rate_.onPosted(kBytes, now_);
  EXPECT_EQ(rate_.timeToFinishIfLatencyBound(kBytes, now_), 300us);
  EXPECT_EQ(rate_.timeToFinishIfLatencyBound(kBytes, now_ + 5ms), 5300us);
}

TEST_F(RateEstimatorTest, TakingOverCountsBothQueuesAtItsOwnRate) {
  send(100us);
  rate_.onPosted(kBytes, now_);
  RateEstimator other;
  for (int i = 0; i < 4; ++i) other.onPosted(kBytes, now_);
  EXPECT_EQ(rate_.timeToTakeOver(other), 500us);
}

TEST_F(RateEstimatorTest, CompletionsFoundByOnePollShareItsTime) {
  for (int i = 0; i < 32; ++i) rate_.onPosted(kBytes, now_);
  now_ += 32 * 10us;
  for (int i = 0; i < 32; ++i) rate_.onCompleted(now_);
  EXPECT_NEAR(micros(rate_.timeToSend(kBytes)), 10, 0.01);
}

TEST_F(RateEstimatorTest, OneLateCompletionMovesTheEstimateOnlyALittle) {
  send(5us, 500);
  send(25us);
  EXPECT_GT(rate_.timeToSend(kBytes), 5us);
  EXPECT_LT(rate_.timeToSend(kBytes), 6us);
}

TEST_F(RateEstimatorTest, FollowsAHundredfoldSlowdownAndTheRecoveryWithinMilliseconds) {
  send(5us, 500);
  send(500us, 8);
  EXPECT_NEAR(micros(rate_.timeToSend(kBytes)), 500, 10);
  send(5us, 500);
  EXPECT_NEAR(micros(rate_.timeToSend(kBytes)), 5, 0.1);
}

TEST_F(RateEstimatorTest, AfterResetTheNextSampleStandsAlone) {
  send(10ms, 3);
  rate_.reset();
  EXPECT_FALSE(rate_.measured());
  send(10us);
  EXPECT_EQ(rate_.timeToSend(kBytes), 10us);
}

TEST_F(RateEstimatorTest, FindsASteadyRateWhateverTheSizesPollsAndPauses) {
  std::mt19937_64 random(1);
  for (const int nanos_per_byte : {1, 7, 80}) {
    RateEstimator rate;
    for (int poll = 0; poll < 300; ++poll) {
      const TimePoint posted = now_ += Duration(random() % 2 * (random() % 50'000'000));
      const int count = 1 + random() % 8;
      for (int i = 0; i < count; ++i) {
        const std::uint64_t bytes = random() % (64 << 10);
        rate.onPosted(bytes, posted);
        now_ += Duration((bytes + 4096) * nanos_per_byte);
      }
      for (int i = 0; i < count; ++i) rate.onCompleted(now_);
      ASSERT_NEAR(micros(rate.timeToSend(kBytes)), 65.536 * nanos_per_byte, 0.01) << poll;
    }
  }
}

}  // namespace
}  // namespace moonquake::rdma
