#include "engine/transports/rdma/rail_health.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <random>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

class RailHealthTest : public testing::Test {
 protected:
  void connect(Duration time = 0ms) {
    health_.onConnectStarted(now_);
    health_.onReady(now_ += time);
  }
  void failWhileUp() {
    connect();
    health_.onFailure(now_, /*was_up=*/true, /*timed_out=*/false);
  }
  void failToConnect(Duration time = 0ms, bool timed_out = false) {
    health_.onConnectStarted(now_);
    health_.onFailure(now_ += time, /*was_up=*/false, timed_out);
  }
  bool completeSlice(Duration backlog = 0ms, bool outpaced = false) {
    return health_.onSliceCompleted(backlog, [outpaced] { return outpaced; });
  }
  Duration wait(bool starved = false) const {
    return std::max(health_.nextConnectTime(starved), now_) - now_;
  }
  void expectConnectTimeout(Duration timeout) {
    health_.onConnectStarted(now_);
    EXPECT_FALSE(health_.connectTimedOut(now_ + timeout - 1ns)) << timeout.count();
    EXPECT_TRUE(health_.connectTimedOut(now_ + timeout)) << timeout.count();
  }

  TimePoint now_{1h};
  RailHealth health_{20ms};
};

TEST_F(RailHealthTest, ANewRailMayConnectAtOnce) {
  EXPECT_FALSE(health_.failed());
  EXPECT_FALSE(health_.down());
  EXPECT_EQ(wait(), 0ms);
  EXPECT_EQ(wait(/*starved=*/true), 0ms);
}

TEST_F(RailHealthTest, BackoffDoublesFromFourMillisecondsToASecond) {
  for (const int millis : {4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000, 1000, 1000, 1000, 1000}) {
    failToConnect();
    ASSERT_EQ(wait(), millis * 1ms);
    now_ += wait();
  }
}

TEST_F(RailHealthTest, OnlyFiveSecondsWithoutAFailureResetTheBackoff) {
  failWhileUp();
  connect();
  completeSlice();
  now_ += 5s;
  failWhileUp();
  EXPECT_EQ(wait(), 8ms);
  now_ += 5s + 1ns;
  failWhileUp();
  EXPECT_EQ(wait(), 4ms);
}

TEST_F(RailHealthTest, TimeSpentConnectingCountsTowardsTheBackoffButTimeUpDoesNot) {
  failToConnect(3ms);
  EXPECT_EQ(wait(), 1ms);
  connect();
  health_.onFailure(now_ += 1s, /*was_up=*/true, /*timed_out=*/false);
  EXPECT_EQ(wait(), 8ms);
}

TEST_F(RailHealthTest, CancelingABackoffDoesNotShortenTheNext) {
  for (int i = 0; i < 3; ++i) failToConnect();
  health_.cancelBackoff();
  EXPECT_EQ(wait(), 0ms);
  EXPECT_EQ(wait(/*starved=*/true), 0ms);
  failToConnect();
  EXPECT_EQ(wait(), 32ms);
}

TEST_F(RailHealthTest, StarvedWorkWaitsNotAtAllUntilTheRailIsDownAndThenAtMostFiftyMilliseconds) {
  for (const int millis : {0, 0, 16, 32, 50, 50}) {
    failToConnect();
    EXPECT_EQ(wait(/*starved=*/true), millis * 1ms);
  }
  failToConnect(20ms);
  EXPECT_EQ(wait(/*starved=*/true), 30ms);
}

TEST_F(RailHealthTest, AStarvedRailTriesAnotherRemoteNicEveryTenMilliseconds) {
  connect(1ms);
  health_.onRemoteNicUnsuitable();
  EXPECT_EQ(wait(/*starved=*/true), 9ms);
  EXPECT_FALSE(health_.failed());
}

TEST_F(RailHealthTest, ThreeFailuresWithNoSliceBetweenThemTakeItDown) {
  failWhileUp();
  EXPECT_TRUE(health_.failed());
  failWhileUp();
  EXPECT_FALSE(health_.down());
  failWhileUp();
  EXPECT_TRUE(health_.down());
}

TEST_F(RailHealthTest, ASilentProbeCountsTwiceAndASilentSliceOnce) {
  failToConnect(20ms, /*timed_out=*/true);
  EXPECT_FALSE(health_.down());
  failToConnect();
  EXPECT_TRUE(health_.down());

  connect();
  completeSlice();
  health_.onFailure(now_, /*was_up=*/true, /*timed_out=*/true);
  failToConnect();
  EXPECT_FALSE(health_.down());
}

TEST_F(RailHealthTest, AProbeBringsItUpButOnlyASliceClearsItsFailures) {
  for (int i = 0; i < 3; ++i) failToConnect();
  health_.onConnectStarted(now_);
  EXPECT_TRUE(health_.down());
  health_.onReady(now_);
  EXPECT_FALSE(health_.failed());
  EXPECT_FALSE(health_.down());
  failWhileUp();
  EXPECT_TRUE(health_.down());

  connect();
  completeSlice();
  failWhileUp();
  failWhileUp();
  EXPECT_FALSE(health_.down());
}

TEST_F(RailHealthTest, ConnectTimeoutDoublesFromOnePeriodToTwoSeconds) {
  for (const int millis : {20, 40, 80, 160, 320, 640, 1280, 2000, 2000}) {
    expectConnectTimeout(millis * 1ms);
    health_.onConnectTimeout();
  }
}

TEST_F(RailHealthTest, OnlyAQuickConnectionHalvesTheConnectTimeout) {
  health_.onConnectTimeout();
  health_.onConnectTimeout();
  connect(20ms);
  expectConnectTimeout(80ms);
  connect(20ms - 1ns);
  expectConnectTimeout(40ms);
  connect();
  connect();
  expectConnectTimeout(20ms);
}

TEST_F(RailHealthTest, ConnectTimeoutAppliesToEachConnectionUntilItIsReady) {
  connect(1ms);
  EXPECT_EQ(health_.readySince(), now_);
  EXPECT_FALSE(health_.connectTimedOut(now_ + 1h));
  expectConnectTimeout(20ms);
  EXPECT_EQ(health_.readySince(), TimePoint::max());
}

TEST_F(RailHealthTest, ThirdSlowSliceInARowGivesTheRailUp) {
  connect();
  EXPECT_FALSE(completeSlice(80ms + 1ns, true));
  EXPECT_FALSE(completeSlice(80ms + 1ns, true));
  EXPECT_TRUE(completeSlice(80ms + 1ns, true));
}

TEST_F(RailHealthTest, AShortBacklogNoFasterRailOrANewConnectionRestartsTheSlowCount) {
  const auto two_slow_slices = [this] {
    return completeSlice(1s, true) || completeSlice(1s, true);
  };
  connect();
  EXPECT_FALSE(two_slow_slices());
  EXPECT_FALSE(completeSlice(80ms, true));
  EXPECT_FALSE(two_slow_slices());
  EXPECT_FALSE(completeSlice(1s, false));
  EXPECT_FALSE(two_slow_slices());
  connect();
  EXPECT_FALSE(two_slow_slices());
}

TEST_F(RailHealthTest, OtherRailsAreNotConsultedForAShortBacklog) {
  bool consulted = false;
  EXPECT_FALSE(health_.onSliceCompleted(80ms, [&consulted] { return consulted = true; }));
  EXPECT_FALSE(consulted);
}

TEST_F(RailHealthTest, EveryWaitIsBoundedWhateverTheHistory) {
  std::mt19937_64 random(1);
  for (int step = 0; step < 5000; ++step) {
    const Duration time(random() % (std::uint64_t{1} << (10 + random() % 24)));
    if (random() % 2 == 0) {
      failToConnect(time, random() % 2 == 0);
    } else {
      connect();
      if (random() % 2 == 0) completeSlice();
      health_.onFailure(now_ += time, /*was_up=*/true, random() % 2 == 0);
      ASSERT_GE(wait(), 4ms) << step;
    }
    ASSERT_LE(wait(), 1s) << step;
    ASSERT_LE(wait(/*starved=*/true), std::min<Duration>(wait(), 50ms)) << step;
  }
}

}  // namespace
}  // namespace moonquake::rdma
