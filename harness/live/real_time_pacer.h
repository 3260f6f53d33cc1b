// Holds a run's clock to real time. The run may fall a little behind and make that up; beyond that
// its clock loses the time for good. So a slow machine makes a run longer, but drops no tick and
// skips no fault.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <chrono>

namespace moonquake::live {

class Pace {
 public:
  static constexpr Duration kMostMadeUp = std::chrono::milliseconds(10);
  /// No sleep is shorter, so what is due within this time is due now.
  static constexpr Duration kShortestSleep = std::chrono::microseconds(50);

  /// How far the run's clock may go by now.
  TimePoint allowed() const { return real() - lost_ + kShortestSleep; }
  Duration until(TimePoint time) const { return std::max(time - allowed(), Duration(0)); }
  /// The run's clock is about to show this.
  void reach(TimePoint time) { lost_ = std::max(lost_, lag(time) - kMostMadeUp); }
  /// How far it is behind the nodes' clocks, if it shows `now`.
  Duration lag(TimePoint now) const { return real() - now; }

 private:
  TimePoint real() const { return TimePoint(std::chrono::steady_clock::now() - start_); }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Duration lost_{0};
};

}  // namespace moonquake::live
