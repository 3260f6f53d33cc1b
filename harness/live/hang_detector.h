// Tells a call of a library's that will never return from one that a fault holds up.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "harness/workload/run_history.h"

namespace moonquake::live {

/// Whether any fault that can hold a call up was in force, at some time from then until now.
inline bool faultInForceSince(const harness::History& history, TimePoint time) {
  return std::ranges::any_of(history.spells(), [&](const harness::Spell& spell) {
    return spell.harm.kind != harness::Harm::Kind::kOwn && spell.overlaps(time, history.now());
  });
}

class HangWatch {
 public:
  /// Takes the number of the node's oldest call now and then, or 0 if it is in none. True once the
  /// same call has been that for `limit`, with no fault in force.
  bool hasHung(const harness::History& history, std::uint64_t call, Duration limit) {
    if (std::exchange(call_, call) != call) since_ = history.now();
    const TimePoint begun_by = history.now() - limit;
    return call != 0 && since_ <= begun_by && !faultInForceSince(history, begun_by);
  }

 private:
  std::uint64_t call_ = 0;
  TimePoint since_{};
};

}  // namespace moonquake::live
