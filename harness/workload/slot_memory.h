// Where the nodes' slots lie, and the way to them. As it is, that is this process's own memory. A
// live run's may be on other machines, so the workload never follows a pointer into a slot itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "harness/scenario/scenario.h"
#include "harness/workload/arena.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::harness {

class Memory {
 public:
  virtual ~Memory() = default;

  /// All of the node's, once. Throws std::bad_alloc if there is not so much address space.
  virtual std::span<std::byte> map(NodeIndex /*node*/, std::size_t size) {
    return arenas_.emplace_back(size, Arena::kPrivate).memory();
  }

  // As Pattern's.
  virtual void fill(NodeIndex /*node*/, const Pattern& pattern, Stamp stamp,
                    std::span<std::byte> memory, std::size_t begin, std::size_t end) {
    pattern.fill(stamp, memory, begin, end);
  }
  virtual std::size_t mismatch(NodeIndex /*node*/, const Pattern& pattern, Stamp stamp,
                               std::span<const std::byte> memory, std::size_t begin,
                               std::size_t end) {
    return pattern.mismatch(stamp, memory, begin, end);
  }
  virtual std::uint64_t word(NodeIndex /*node*/, const std::byte* at) {
    return Pattern::wordAt(at);
  }

 private:
  std::deque<Arena> arenas_;
};

}  // namespace moonquake::harness
