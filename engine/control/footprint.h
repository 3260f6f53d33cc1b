// A process's footprint is every address that it has ever had registered: all that a caller can
// have learnt from it, by whatever channel. An initiator that calls a peer by name follows it, so
// that it can tell an address of a dead process from one of its successor.
#pragma once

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

  void setIncarnation(std::uint64_t incarnation) {
    if (std::exchange(incarnation_, incarnation) == incarnation) return;
    earlier_.add(std::exchange(current_, {}).ranges());
  }

  /// Adds what was heard no earlier than all that this holds.
  void merge(const Footprints& later) {
    setIncarnation(later.incarnation_);
    earlier_.add(later.earlier_.ranges());
    current_.add(later.current_.ranges());
  }

 private:
  std::uint64_t incarnation_ = 0;
  RangeSet current_;
  RangeSet earlier_;
};

}  // namespace moonquake
