// Allocates and accesses the memory of the nodes' slots. This base class uses the harness's own
// process. In a live run the memory may be on another machine, so the workload never dereferences a
// pointer into a slot itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "harness/scenario/scenario.h"
#include "harness/workload/arena.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::harness {

class SlotMemory {
 public:
  virtual ~SlotMemory() = default;

  /// Maps all of the node's memory, and is called once for each node. Throws std::bad_alloc if
  /// there is not enough address space.
  virtual std::span<std::byte> map(NodeIndex /*node*/, std::size_t size) {
    return arenas_.emplace_back(size, Arena::kPrivate).memory();
  }

  // These apply the DataPattern methods to the node's memory.
  virtual void fill(NodeIndex /*node*/, const DataPattern& pattern, PatternTag tag,
                    std::span<std::byte> memory, std::size_t begin, std::size_t end) {
    pattern.fill(tag, memory, begin, end);
  }
  virtual std::size_t mismatch(NodeIndex /*node*/, const DataPattern& pattern, PatternTag tag,
                               std::span<const std::byte> memory, std::size_t begin,
                               std::size_t end) {
    return pattern.mismatch(tag, memory, begin, end);
  }
  virtual std::uint64_t word(NodeIndex /*node*/, const std::byte* at) {
    return DataPattern::wordAt(at);
  }

 private:
  std::deque<Arena> arenas_;
};

}  // namespace moonquake::harness
