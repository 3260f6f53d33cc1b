// A fault action: its keys, and what it does. When it does so is the schedule's business.
//
// To add one, define it in a file of its name and list it in table.cpp.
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

struct Lane;

/// What one fault has done in a run.
struct Tally {
  std::uint64_t hits = 0;
  std::uint64_t limit = UINT64_MAX;
  std::uint64_t to_skip = 0;
};

/// One time that a fault happens. It lasts until it is undone.
class Strike {
 public:
  Strike(const Fault& its_fault, Cluster& its_cluster, std::vector<NodeIndex> its_nodes,
         Random its_random, Tally& tally)
      : fault(its_fault),
        cluster(its_cluster),
        nodes(std::move(its_nodes)),
        random(its_random),
        tally_(tally) {}

  /// Whether the fault's `nic` and `peer` take in this operation.
  bool covers(const VerbsSite& site) const;
  bool covers(NodeIndex node, const Request& request) const;

  /// Whether an operation that it covers is hit, by `skip`, `chance` and `limit`. Counts it if so.
  bool hit();
  std::uint64_t hitsLeft() const { return tally_.limit - std::min(tally_.limit, tally_.hits); }
  void countHits(std::uint64_t hits);
  /// Whether it has found anything to act on.
  bool hasHit() const { return has_hit_; }

  void onUndo(Closure undo) { undos_.push_back(std::move(undo)); }
  void undo();

  const Fault& fault;
  Cluster& cluster;
  std::vector<NodeIndex> nodes;
  Random random;

 private:
  Tally& tally_;
  bool has_hit_ = false;
  std::vector<Closure> undos_;
};

struct Action {
  ActionSpec spec;
  /// What `recovery` must allow for while it is in force. Null for nothing.
  Harm (*harm)(const Fault&) = nullptr;
  /// Puts a condition in force on all of the strike's nodes.
  void (*impose)(Strike&) = nullptr;
  /// Does a single act on one of them, and returns how many things it found to act on.
  std::size_t (*act)(Strike&, NodeIndex) = nullptr;
  /// Whether it can bear on that lane of the spell's node. Null if it can on every one.
  bool (*concerns)(const Spell&, const Lane&) = nullptr;
};

/// The action whose spec this is.
const Action& actionOf(const ActionSpec& spec);

}  // namespace moonquake::harness
