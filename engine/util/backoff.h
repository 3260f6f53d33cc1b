#pragma once

#include <moonquake/types.h>

#include <algorithm>

namespace moonquake {

/// Exponential backoff: a delay that doubles, up to a cap.
class Backoff {
 public:
  Backoff(Duration initial, Duration cap)
      : initial_(initial), cap_(std::max(initial, cap)), delay_(initial) {}

  Duration delay() const { return delay_; }
  void grow() { delay_ = std::min(2 * delay_, cap_); }
  /// Returns the current delay, and then doubles it.
  Duration next() {
    const Duration current = delay_;
    grow();
    return current;
  }
  void shrink() { delay_ = std::max(delay_ / 2, initial_); }
  void reset() { delay_ = initial_; }

 private:
  Duration initial_;
  Duration cap_;
  Duration delay_;
};

}  // namespace moonquake
