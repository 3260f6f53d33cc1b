// A process's range history is every memory range that it has ever registered, and so every address
// that an application could have learnt from it by any means. An initiator that addresses a peer by
// name tracks that history, so that it can tell a dead process's addresses from its successor's.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "engine/util/address_range.h"

namespace moonquake {

/// The range histories of the successive processes that have had one name, as far as this engine
/// has received them.
class RegisteredRangeHistory {
 public:
  /// The history of the most recent process.
  ConservativeRangeSet& current() { return current_; }
  /// The union of the histories of all the processes before it.
  const ConservativeRangeSet& earlier() const { return earlier_; }

  /// When an earlier process was last found to be gone while our copy of its history may have been
  /// incomplete.
  TimePoint lastGap() const { return last_gap_; }

  /// Whether `current` holds every range that its process has registered.
  bool complete() const { return complete_; }
  void setComplete(bool complete) { complete_ = complete; }

  void setIncarnation(std::uint64_t incarnation, TimePoint now) {
    if (std::exchange(incarnation_, incarnation) == incarnation) return;
    earlier_.add(std::exchange(current_, {}).ranges());
    if (!std::exchange(complete_, false)) last_gap_ = now;
  }

  /// Merges in a history whose information is at least as recent as all of this one's.
  void merge(const RegisteredRangeHistory& later, TimePoint now) {
    setIncarnation(later.incarnation_, now);
    earlier_.add(later.earlier_.ranges());
    current_.add(later.current_.ranges());
    last_gap_ = std::max(last_gap_, later.last_gap_);
    complete_ = later.complete_;
  }

 private:
  std::uint64_t incarnation_ = 0;
  ConservativeRangeSet current_;
  ConservativeRangeSet earlier_;
  bool complete_ = true;
  TimePoint last_gap_ = TimePoint::min();
};

}  // namespace moonquake
