// A fault action: the keys that it takes, and how it is injected. FaultSchedule decides when.
//
// To add an action, define it in a file of its name and list it in table.cpp.
#pragma once

#include "harness/actions/cluster.h"
#include "harness/scenario/action_spec.h"
#include "harness/scenario/scenario.h"
#include "harness/workload/history_records.h"
#include "harness/workload/random_range.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace moonquake::harness {

struct FlowPair;

/// Counts the hits of one fault over a whole run, and holds its `limit` and what is left of `skip`.
struct HitCounter {
  std::uint64_t hits = 0;
  std::uint64_t limit = UINT64_MAX;
  std::uint64_t to_skip = 0;
};

/// One activation of a fault on a set of nodes. It stays active until `undo` is called.
class ActiveFault {
 public:
  ActiveFault(const Fault& fault_in, Cluster& cluster_in, std::vector<NodeIndex> nodes_in,
              Random random_in, HitCounter& hit_counter)
      : fault(fault_in),
        cluster(cluster_in),
        nodes(std::move(nodes_in)),
        random(random_in),
        hit_counter_(hit_counter) {}

  /// Whether the operation matches the fault's `nic` and `peer` keys.
  bool matches(const VerbsSite& site) const;
  bool matches(NodeIndex node, const Request& request) const;

  /// Decides by `skip`, `chance` and `limit` whether a matching operation is hit, and counts the
  /// hit.
  bool tryHit();
  std::uint64_t hitsLeft() const {
    return hit_counter_.limit - std::min(hit_counter_.limit, hit_counter_.hits);
  }
  void countHits(std::uint64_t hits);
  /// Whether this activation has hit anything.
  bool hasHit() const { return has_hit_; }

  void onUndo(Closure undo) { undo_steps_.push_back(std::move(undo)); }
  void undo();

  const Fault& fault;
  Cluster& cluster;
  std::vector<NodeIndex> nodes;
  Random random;

 private:
  HitCounter& hit_counter_;
  bool has_hit_ = false;
  std::vector<Closure> undo_steps_;
};

/// One row of the table of actions. An action sets either `activate` or `inject`.
struct FaultAction {
  ActionSpec spec;
  /// The impact that the `recovery` checker must allow for while the fault is active. Null means
  /// none.
  FaultImpact (*impact)(const Fault&) = nullptr;
  /// Activates a lasting fault on all nodes of the activation.
  void (*activate)(ActiveFault&) = nullptr;
  /// Injects a single act on one node, and returns how many objects it hit.
  std::size_t (*inject)(ActiveFault&, NodeIndex) = nullptr;
  /// Whether the fault can affect that flow pair of the interval's node. Null means that it can
  /// affect all of them.
  bool (*affects)(const FaultInterval&, const FlowPair&) = nullptr;
};

/// Returns the action that `spec` belongs to.
const FaultAction& actionFor(const ActionSpec& spec);

}  // namespace moonquake::harness
