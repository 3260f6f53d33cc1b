#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace moonquake::os {

/// An adaptive spin-then-sleep wait for one thread. Sleeping and being woken takes longer than a
/// round trip within a rack, so while the thread's waits are short it polls instead, and yields
/// between polls. A thread whose waits are long never spins.
class SpinWaiter {
 public:
  /// `poll` returns whether the wait is over. `sleep` blocks until it is, and is the fallback.
  template <typename Poll, typename Sleep>
  void wait(Poll poll, Sleep sleep) {
    const Clock::time_point start = Clock::now();
    if (!last_wait_short_ || !spin(poll, start)) sleep();
    last_wait_short_ = Clock::now() - start < 2 * kMaxSpin;
  }

  /// Spins without the fallback, for a thread that cannot sleep here. Returns false if the wait
  /// does not end soon.
  template <typename Poll>
  bool spin(Poll poll) {
    return poll() || spin(poll, Clock::now());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::duration kMaxSpin = std::chrono::microseconds(100);
  static constexpr Clock::duration kTimeSlice = std::chrono::microseconds(700);
  static constexpr Clock::duration kMaxBackoff = std::chrono::seconds(1);

  template <typename Poll>
  bool spin(Poll& poll, Clock::time_point start) {
    if (start < backoff_until_) return false;
    while (!poll()) {
      const Clock::time_point before = Clock::now();
      if (before - start > kMaxSpin) return false;
      sched_yield();
      // On an oversubscribed core a sleeper is woken at once, but a thread that yields waits for
      // its turn. So back off from spinning.
      if (const Clock::duration descheduled = Clock::now() - before; descheduled > kTimeSlice) {
        backoff_until_ = before + std::min(64 * descheduled, kMaxBackoff);
      }
    }
    return true;
  }

  bool last_wait_short_ = false;
  Clock::time_point backoff_until_;
};

}  // namespace moonquake::os
