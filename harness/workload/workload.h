// Owns the memory and the flow pairs of a whole scenario. A WorkloadApp runs one node's part of it.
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
  Workload(RunHistory& history, SlotMemory& memory, std::uint64_t seed,
           std::size_t max_bytes_in_use, std::function<void(TimePoint, Closure)> schedule);

  WorkloadNode& node(NodeIndex node) { return nodes_[node]; }
  /// Returns the target of a request that `node` has submitted.
  std::optional<NodeIndex> targetOf(NodeIndex node, const Request& request) const;

  /// Whether every flow pair has completed a probe, and has no batch in flight and no buffer being
  /// unregistered.
  bool isQuiescent() const;
  /// Verifies the memory of all slots.
  void verify();
  bool outOfMemory() const { return context_.exhausted; }

 private:
  SlotContext context_;
  std::deque<WorkloadNode> nodes_;
  std::deque<FlowPair> flow_pairs_;
};

}  // namespace moonquake::harness
