// Ties a run's clock to real time. The clock may fall slightly behind and catch up; any further
// delay is lost permanently. So a slow machine makes a run longer, but drops no tick and skips no
// fault.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <chrono>

namespace moonquake::live {

class RealTimePacer {
 public:
  static constexpr Duration kMaxCatchUp = std::chrono::milliseconds(10);
  /// No sleep is shorter than this, so whatever is due within this time counts as due now.
  static constexpr Duration kMinSleep = std::chrono::microseconds(50);

  /// The latest time that the run's clock may show at this moment.
  TimePoint maxRunTime() const { return realTime() - lost_time_ + kMinSleep; }
  Duration timeUntil(TimePoint time) const { return std::max(time - maxRunTime(), Duration(0)); }
  /// Records that the run's clock is about to show `time`.
  void advanceTo(TimePoint time) { lost_time_ = std::max(lost_time_, lag(time) - kMaxCatchUp); }
  /// How far the run's clock is behind the nodes' clocks, if it shows `now`.
  Duration lag(TimePoint now) const { return realTime() - now; }
  /// What the run's clock showed at a recent moment, if it was not behind.
  TimePoint runTimeAt(std::chrono::steady_clock::time_point moment) const {
    return TimePoint(moment - start_) - lost_time_;
  }

 private:
  TimePoint realTime() const { return TimePoint(std::chrono::steady_clock::now() - start_); }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Duration lost_time_{0};
};

}  // namespace moonquake::live
