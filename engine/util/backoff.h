#pragma once

#include <moonquake/types.h>

#include <algorithm>

namespace moonquake {

/// A wait that doubles, up to a cap.
class Backoff {
 public:
  Backoff(Duration first, Duration cap) : first_(first), cap_(std::max(first, cap)), wait_(first) {}

  Duration wait() const { return wait_; }
  void grow() { wait_ = std::min(2 * wait_, cap_); }
  /// The wait, which then grows.
  Duration next() {
    const Duration now = wait_;
    grow();
    return now;
  }
  void shrink() { wait_ = std::max(wait_ / 2, first_); }
  void reset() { wait_ = first_; }

 private:
  Duration first_;
  Duration cap_;
  Duration wait_;
};

}  // namespace moonquake
