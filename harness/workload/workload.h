// The memory and the lanes of a whole scenario. An App is started on a member to run it.
#pragma once

#include "harness/workload/flow_pair.h"
#include "harness/workload/run_history.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

namespace moonquake::harness {

class Workload {
 public:
  /// Throws std::bad_alloc if the slots do not fit in the address space.
  Workload(History& history, Memory& memory, std::uint64_t seed, std::size_t max_bytes_in_use,
           std::function<void(TimePoint, Closure)> schedule);

  Member& member(NodeIndex node) { return members_[node]; }
  /// The node that a request of `node`'s is for.
  std::optional<NodeIndex> targetOf(NodeIndex node, const Request& request) const;

  /// Every lane has completed a probe, and has no batch in flight and no buffer being withdrawn.
  bool atRest() const;
  /// Checks all memory.
  void audit();
  bool outOfMemory() const { return context_.exhausted; }

 private:
  SlotContext context_;
  std::deque<Member> members_;
  std::deque<Lane> lanes_;
};

}  // namespace moonquake::harness
