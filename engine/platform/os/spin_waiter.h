#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace moonquake::os {

/// One thread's way of waiting. To sleep and be woken takes longer than a round trip within a rack,
/// so while its waits are short it looks again and again instead, and lets any other thread go
/// first in between. A thread whose waits are long never spins.
class Spinner {
 public:
  /// `look` says whether the wait is over. `sleep` blocks until it is, and is the last resort.
  template <typename Look, typename Sleep>
  void wait(Look look, Sleep sleep) {
    const Clock::time_point start = Clock::now();
    if (!hopeful_ || !spin(look, start)) sleep();
    hopeful_ = Clock::now() - start < 2 * kLongestSpin;
  }

  /// For a thread that cannot sleep here. False if the wait is not soon over.
  template <typename Look>
  bool spin(Look look) {
    return look() || spin(look, Clock::now());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::duration kLongestSpin = std::chrono::microseconds(100);
  static constexpr Clock::duration kTimeSlice = std::chrono::microseconds(700);
  static constexpr Clock::duration kLongestRest = std::chrono::seconds(1);

  template <typename Look>
  bool spin(Look& look, Clock::time_point start) {
    if (start < rest_until_) return false;
    while (!look()) {
      const Clock::time_point before = Clock::now();
      if (before - start > kLongestSpin) return false;
      sched_yield();
      // On a crowded core a sleeper is woken at once, but one that yields waits its turn.
      if (const Clock::duration away = Clock::now() - before; away > kTimeSlice) {
        rest_until_ = before + std::min(64 * away, kLongestRest);
      }
    }
    return true;
  }

  bool hopeful_ = false;
  Clock::time_point rest_until_;
};

}  // namespace moonquake::os
