// The slots in a target that one batch uses. Each seat brings one berth. Where a flow shares its
// slots, its senders take turns in them, as they would in the blocks of a cache.
#pragma once

#include "harness/workload/slot.h"

#include <cstddef>
#include <deque>
#include <vector>

namespace moonquake::harness {

struct Lane;

class Berth {
 public:
  /// Those of seat `index` in that lane's part of the target's memory.
  Berth(Lane& lane, std::size_t index) : lane_(lane), index_(index) {}

  /// For the batch's task of that index. None may be skipped.
  Slot& slot(std::size_t task, Request::OpCode op);
  /// No write that failed can still land in it, so any sender may use it.
  bool quiet() const;
  /// The target takes it for its own use.
  void reclaim();

 private:
  struct Pair {
    Slot* written = nullptr;
    Slot* read = nullptr;
  };

  Lane& lane_;
  std::size_t index_;
  std::vector<Pair> slots_;
};

/// The berths that no seat holds, the last to be left at the back.
using FreeBerths = std::deque<Berth*>;

}  // namespace moonquake::harness
