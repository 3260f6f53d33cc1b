// Measures how long a wait has lasted, for timeouts. A gap of more than a second between two checks
// counts as one second, so that suspending the program with Ctrl-Z does not cause a timeout.
#pragma once

#include <moonquake/types.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace moonquake {

class SuspendTolerantStopwatch {
 public:
  /// A suitable time to sleep between two checks.
  static constexpr Duration kPollInterval = std::chrono::milliseconds(20);

  Duration elapsed() {
    const auto now = std::chrono::steady_clock::now();
    return elapsed_ +=
           std::min<Duration>(now - std::exchange(last_check_, now), std::chrono::seconds(1));
  }

 private:
  std::chrono::steady_clock::time_point last_check_ = std::chrono::steady_clock::now();
  Duration elapsed_{0};
};

}  // namespace moonquake
