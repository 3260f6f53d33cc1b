#include "engine/control/target_clock_estimate.h"

#include <gtest/gtest.h>

namespace moonquake {
namespace {

using namespace std::chrono_literals;

TEST(TargetClockEstimate, ExpiryComesByTheDeadlineOnAClockThatRunsATenthSlow) {
  const TimePoint arrived(100h);
  const TimePoint reading(5s);
  TargetClockEstimate clock;
  clock.recordReading(toTargetTime(reading), arrived);
  EXPECT_LE(clock.expiryFor(arrived + 10s), toTargetTime(reading + 9s));
  EXPECT_GE(clock.expiryFor(arrived + 10s), toTargetTime(reading + 8s));
  EXPECT_LE(clock.expiryFor(arrived - 1s), toTargetTime(reading - 1s));
}

TEST(TargetClockEstimate, ReadingIsTooOldOnlyAfterSeveralTimeouts) {
  const TimePoint arrived(1s);
  TargetClockEstimate clock;
  clock.recordReading(0, arrived);
  EXPECT_FALSE(clock.tooOldFor(arrived + 30s, arrived + 20s));
  EXPECT_TRUE(clock.tooOldFor(arrived + 50s, arrived + 40s));
}

}  // namespace
}  // namespace moonquake
