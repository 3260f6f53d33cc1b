// Deadlines on another engine's clock, so that a target can refuse a write that has timed out.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <limits>

namespace moonquake {

/// A time on the target's monotonic clock, as it is sent: in nanoseconds from that clock's origin.
using TargetTime = std::uint64_t;
inline constexpr TargetTime kNeverExpires = std::numeric_limits<TargetTime>::max();

/// For the target itself.
inline TargetTime toTargetTime(TimePoint time) { return time.time_since_epoch().count(); }

/// What an initiator knows of its target's clock: the last reading that the target sent. That was
/// taken before it arrived, so every estimate made from it errs early. The two clocks need share no
/// origin, and the target's may run slower by an eighth, which is more than Linux lets a time
/// daemon slew a clock.
class TargetClock {
 public:
  /// `arrived` must have been read after the message was.
  void note(TargetTime reading, TimePoint arrived) {
    reading_ = reading;
    arrived_ = arrived;
  }

  /// A time that the target's clock will have reached when ours shows `deadline`.
  TargetTime expiryFor(TimePoint deadline) const {
    if (deadline <= arrived_) return 0;
    const Duration span = deadline - arrived_;
    return reading_ + static_cast<std::uint64_t>((span - span / kDriftDivisor).count());
  }

  /// Whether the reading is so old that the allowance for drift takes half the time that is left.
  bool tooOldFor(TimePoint deadline, TimePoint now) const {
    return (deadline - arrived_) / kDriftDivisor > (deadline - now) / 2;
  }

 private:
  static constexpr int kDriftDivisor = 8;

  TargetTime reading_ = 0;
  TimePoint arrived_{};
};

}  // namespace moonquake
