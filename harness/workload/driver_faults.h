// When a run's faults give an engine the right to fail a call that releases memory.
#pragma once

#include "harness/workload/run_history.h"

namespace moonquake::harness {

/// Whether the spell makes that verbs call fail.
bool failsCall(const Spell& spell, std::string_view call);

/// The faults on one node's verbs calls, from a time until now.
class DriverFaults {
 public:
  DriverFaults(const History& history, NodeIndex node, TimePoint since)
      : history_(history), node_(node), since_(since) {}

  /// A QP can be neither destroyed nor stopped, so the NIC may still move bytes through it.
  bool keepQpsRunning() const { return fail("destroy_qp") && fail("modify_qp"); }
  bool keepMemoryReachable() const { return fail("dereg_mr") || keepQpsRunning(); }
  bool keepObjects() const { return fail("dereg_mr") || fail("destroy_qp"); }

 private:
  bool fail(std::string_view call) const;

  const History& history_;
  NodeIndex node_;
  TimePoint since_;
};

}  // namespace moonquake::harness
