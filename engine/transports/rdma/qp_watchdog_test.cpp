#include "engine/transports/rdma/qp_watchdog.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

class QpWatchdogTest : public testing::Test {
 protected:
  /// Sends one slice alone, so that its gap and its latency are both `latency`.
  void roundTrip(Duration latency) {
    watchdog_.onPosted(1, now_);
    watchdog_.onCompleted(now_ += latency);
    watchdog_.sampleLastCompletion();
  }

  /// Returns whether a QP that is posted at `posted` and completes after `latency` has overtaken
  /// ours by the time `at`. Both times count from now.
  bool overtaken(Duration posted, Duration latency, Duration at) const {
    QpWatchdog other(20ms);
    other.onPosted(1, now_ + posted);
    other.onCompleted(now_ + posted + latency);
    return watchdog_.overtakenBy(other, now_ + at);
  }

  TimePoint now_{1h};
  QpWatchdog watchdog_{20ms};
};

TEST_F(QpWatchdogTest, BothTimeoutsAreOnePeriodBetweenTwoNodesOnAFastPath) {
  EXPECT_EQ(watchdog_.softTimeout(), 20ms);
  EXPECT_EQ(watchdog_.hardTimeout(), 20ms);
  roundTrip(10us);
  EXPECT_EQ(watchdog_.softTimeout(), 20ms);
  EXPECT_EQ(watchdog_.hardTimeout(), 20ms);
}

TEST_F(QpWatchdogTest, SoftTimeoutIsFourGapsUpToASecond) {
  roundTrip(30ms);
  EXPECT_EQ(watchdog_.softTimeout(), 120ms);
  roundTrip(300ms);
  EXPECT_EQ(watchdog_.softTimeout(), 1s);
  EXPECT_EQ(watchdog_.hardTimeout(), 1s);
}

TEST_F(QpWatchdogTest, APeriodAboveEveryCapStillHolds) {
  QpWatchdog watchdog(24h);
  watchdog.setOtherPeers(UINT32_MAX);
  EXPECT_EQ(watchdog.softTimeout(), 24h);
  EXPECT_EQ(watchdog.hardTimeout(), 24h);
}

TEST_F(QpWatchdogTest, AQueueLengthensOnlyTheHardTimeout) {
  watchdog_.onPosted(50, now_);
  for (int i = 1; i <= 50; ++i) {
    EXPECT_EQ(watchdog_.onCompleted(now_ += 1ms), i * 1ms);
    watchdog_.sampleLastCompletion();
  }
  EXPECT_EQ(watchdog_.latency(), 50ms);
  EXPECT_EQ(watchdog_.softTimeout(), 20ms);
  EXPECT_EQ(watchdog_.hardTimeout(), 200ms);
}

TEST_F(QpWatchdogTest, EachOtherPeerAddsTwoPeriodsToTheHardTimeoutUpToHalfASecond) {
  const auto hard_timeout = [this](std::uint32_t peers) {
    watchdog_.setOtherPeers(peers);
    return watchdog_.hardTimeout();
  };
  EXPECT_EQ(hard_timeout(1), 60ms);
  EXPECT_EQ(hard_timeout(11), 460ms);
  EXPECT_EQ(hard_timeout(13), 500ms);
  // The peer supplies this number, and twice it does not fit in 32 bits.
  EXPECT_EQ(hard_timeout(1U << 31), 500ms);
  EXPECT_EQ(watchdog_.softTimeout(), 20ms);
}

TEST_F(QpWatchdogTest, EstimatesRiseAtOnceAndFallSlowly) {
  roundTrip(100ms);
  EXPECT_EQ(watchdog_.softTimeout(), 400ms);
  roundTrip(1ms);
  EXPECT_EQ(watchdog_.latency(), 100ms - 99'000us / 8);
  EXPECT_EQ(watchdog_.softTimeout(), 4 * watchdog_.latency());
  for (int i = 0; i < 50; ++i) roundTrip(1ms);
  EXPECT_EQ(watchdog_.hardTimeout(), 20ms);
}

TEST_F(QpWatchdogTest, MinTimeoutOutlastsAProbeAndEndsWithTheFirstSample) {
  watchdog_.setMinTimeout(5s);
  EXPECT_EQ(watchdog_.softTimeout(), 1s);
  watchdog_.setMinTimeout(80ms);
  watchdog_.onPosted(1, now_);
  watchdog_.onCompleted(now_ += 70ms);
  EXPECT_EQ(watchdog_.softTimeout(), 80ms);
  EXPECT_EQ(watchdog_.hardTimeout(), 80ms);
  roundTrip(1ms);
  EXPECT_EQ(watchdog_.softTimeout(), 20ms);
}

TEST_F(QpWatchdogTest, SilenceStartsAtTheFirstPostOrTheLastCompletion) {
  EXPECT_TRUE(watchdog_.idle());
  watchdog_.onPosted(1, now_);
  watchdog_.onPosted(1, now_ + 5ms);
  EXPECT_EQ(watchdog_.silentSince(), now_);
  EXPECT_EQ(watchdog_.onCompleted(now_ + 7ms), 7ms);
  EXPECT_EQ(watchdog_.silentSince(), now_ + 7ms);
  EXPECT_FALSE(watchdog_.idle());
  EXPECT_EQ(watchdog_.onCompleted(now_ + 8ms), 3ms);
  EXPECT_TRUE(watchdog_.idle());
}

TEST_F(QpWatchdogTest, IdleTimeIsNotAGap) {
  roundTrip(1ms);
  now_ += 10s;
  roundTrip(1ms);
  EXPECT_EQ(watchdog_.softTimeout(), 20ms);
}

TEST_F(QpWatchdogTest, OnlyWorkPostedWellIntoTheSilenceOvertakes) {
  watchdog_.onPosted(1, now_);
  EXPECT_FALSE(overtaken(-1ms, 2ms, 20ms));
  EXPECT_FALSE(overtaken(10ms - 1ns, 10us, 20ms));
  EXPECT_TRUE(overtaken(10ms, 10us, 20ms));
}

TEST_F(QpWatchdogTest, OnlyWorkThatReturnsQuicklyOvertakes) {
  watchdog_.onPosted(1, now_);
  EXPECT_TRUE(overtaken(20ms, 10ms - 1ns, 40ms));
  EXPECT_FALSE(overtaken(20ms, 10ms, 40ms));
}

TEST_F(QpWatchdogTest, WellIntoTheSilenceMeansHalfOfTheSoftTimeout) {
  roundTrip(25ms);
  watchdog_.setOtherPeers(100);
  watchdog_.onPosted(1, now_);
  EXPECT_FALSE(overtaken(50ms - 1ns, 10us, 100ms));
  EXPECT_TRUE(overtaken(50ms, 10us, 100ms));
}

TEST_F(QpWatchdogTest, ABurstAtTheEndOfALongQueueDoesNotOvertake) {
  watchdog_.onPosted(1, now_);
  QpWatchdog other(20ms);
  other.onPosted(2, now_ + 10ms);
  other.onCompleted(now_ + 30ms);
  other.onCompleted(now_ + 30ms);
  EXPECT_FALSE(watchdog_.overtakenBy(other, now_ + 40ms));
}

TEST_F(QpWatchdogTest, NeitherItselfNorAnotherSilentQpOvertakes) {
  roundTrip(10us);
  watchdog_.onPosted(1, now_);
  QpWatchdog other(20ms);
  other.onPosted(1, now_ + 15ms);
  EXPECT_FALSE(watchdog_.overtakenBy(other, now_ + 1s));
  EXPECT_FALSE(watchdog_.overtakenBy(watchdog_, now_ + 1s));
}

TEST_F(QpWatchdogTest, NoOtherRailIsConsultedBeforeTheSoftTimeout) {
  watchdog_.setOtherPeers(2);
  watchdog_.onPosted(1, now_);
  bool consulted = false;
  const auto is_overtaken = [&consulted] { return consulted = true; };
  EXPECT_EQ(watchdog_.nextCheck(now_ + 20ms - 1ns, is_overtaken), now_ + 20ms);
  EXPECT_FALSE(consulted);
  EXPECT_EQ(watchdog_.nextCheck(now_ + 20ms, is_overtaken), std::nullopt);
}

TEST_F(QpWatchdogTest, AQpThatIsNotOvertakenIsCheckedOftenUntilTheHardTimeout) {
  watchdog_.setOtherPeers(2);
  watchdog_.onPosted(1, now_);
  const auto never = [] { return false; };
  EXPECT_EQ(watchdog_.nextCheck(now_ + 20ms, never), now_ + 22500us);
  EXPECT_NE(watchdog_.nextCheck(now_ + 100ms - 1ns, never), std::nullopt);
  EXPECT_EQ(watchdog_.nextCheck(now_ + 100ms, never), std::nullopt);
}

TEST_F(QpWatchdogTest, TimeoutsStayOrderedAndCoverTheLastGapWhateverTheHistory) {
  std::mt19937_64 random(1);
  for (int step = 0; step < 5000; ++step) {
    watchdog_.setOtherPeers(random() % 40);
    watchdog_.onPosted(watchdog_.idle() ? 1 + random() % 3 : 0, now_);
    const Duration gap(random() % (std::uint64_t{1} << (10 + random() % 20)));
    watchdog_.onCompleted(now_ += gap);
    watchdog_.sampleLastCompletion();
    ASSERT_GE(watchdog_.softTimeout(), std::clamp<Duration>(4 * gap, 20ms, 1s)) << step;
    ASSERT_LE(watchdog_.softTimeout(), watchdog_.hardTimeout()) << step;
    ASSERT_LE(watchdog_.hardTimeout(), 1s) << step;
  }
}

}  // namespace
}  // namespace moonquake::rdma
