// Distinguishes a library call that will never return from one that a fault is blocking.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "harness/workload/run_history.h"

namespace moonquake::live {

/// Whether any fault that can block a call has been active at some point between `time` and now.
inline bool faultActiveSince(const harness::RunHistory& history, TimePoint time) {
  return std::ranges::any_of(history.faultIntervals(), [&](const harness::FaultInterval& interval) {
    return interval.impact.kind != harness::FaultImpact::Kind::kApplication &&
           interval.overlaps(time, history.now());
  });
}

class HangDetector {
 public:
  /// Call this periodically with the number of the node's oldest active call, or 0 if there is
  /// none. Returns true once the same call has been the oldest for `timeout`, with no fault active.
  bool hasHung(const harness::RunHistory& history, std::uint64_t call, Duration timeout) {
    if (std::exchange(call_, call) != call) since_ = history.now();
    const TimePoint cutoff = history.now() - timeout;
    return call != 0 && since_ <= cutoff && !faultActiveSince(history, cutoff);
  }

 private:
  std::uint64_t call_ = 0;
  TimePoint since_{};
};

}  // namespace moonquake::live
