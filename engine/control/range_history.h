// A process's footprint is every address that it has ever had registered: all that a caller can
// have learnt from it, by whatever channel. An initiator that calls a peer by name follows it, so
// that it can tell an address of a dead process from one of its successor.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "engine/util/range_set.h"

namespace moonquake {

/// The footprints of the processes that have had one name, as far as this engine has heard.
class Footprints {
 public:
  /// Of the process that was heard from last.
  RangeSet& current() { return current_; }
  /// Of all those before it.
  const RangeSet& earlier() const { return earlier_; }

  /// When one of those was last found gone while its footprint may have had more than was heard.
  TimePoint lastGap() const { return last_gap_; }

  /// Whether `current` has all that its process has registered.
  bool complete() const { return complete_; }
  void setComplete(bool complete) { complete_ = complete; }

  void setIncarnation(std::uint64_t incarnation, TimePoint now) {
    if (std::exchange(incarnation_, incarnation) == incarnation) return;
    earlier_.add(std::exchange(current_, {}).ranges());
    if (!std::exchange(complete_, false)) last_gap_ = now;
  }

  /// Adds what was heard no earlier than all that this holds.
  void merge(const Footprints& later, TimePoint now) {
    setIncarnation(later.incarnation_, now);
    earlier_.add(later.earlier_.ranges());
    current_.add(later.current_.ranges());
    last_gap_ = std::max(last_gap_, later.last_gap_);
    complete_ = later.complete_;
  }

 private:
  std::uint64_t incarnation_ = 0;
  RangeSet current_;
  RangeSet earlier_;
  bool complete_ = true;
  TimePoint last_gap_ = TimePoint::min();
};

}  // namespace moonquake
