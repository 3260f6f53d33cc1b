// Translates deadlines to a target's clock, so that the target can refuse a write that has timed
// out.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <limits>

namespace moonquake {

/// A time on the target's monotonic clock, in its wire form: nanoseconds since that clock's origin.
using TargetTime = std::uint64_t;
inline constexpr TargetTime kNeverExpires = std::numeric_limits<TargetTime>::max();

/// Converts a time that the target has read from its own clock.
inline TargetTime toTargetTime(TimePoint time) { return time.time_since_epoch().count(); }

/// An initiator's estimate of its target's clock, from the last reading that the target sent. The
/// reading was taken before it arrived, so every estimate errs early. The two clocks need no common
/// origin, and the target's may run slower by an eighth, which is more than Linux lets a time
/// daemon slew a clock.
class TargetClockEstimate {
 public:
  /// `arrived` must be a local time that was read after the message was received.
  void recordReading(TargetTime reading, TimePoint arrived) {
    reading_ = reading;
    arrived_ = arrived;
  }

  /// A time that the target's clock will have reached when ours shows `deadline`.
  TargetTime expiryFor(TimePoint deadline) const {
    if (deadline <= arrived_) return 0;
    const Duration span = deadline - arrived_;
    return reading_ + static_cast<std::uint64_t>((span - span / kDriftDivisor).count());
  }

  /// Whether the reading is so old that the allowance for drift takes over half of the remaining
  /// time.
  bool tooOldFor(TimePoint deadline, TimePoint now) const {
    return (deadline - arrived_) / kDriftDivisor > (deadline - now) / 2;
  }

 private:
  static constexpr int kDriftDivisor = 8;

  TargetTime reading_ = 0;
  TimePoint arrived_{};
};

}  // namespace moonquake
