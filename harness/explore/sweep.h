// Exhaustive fault injection: one fault at a time, at every point in a scenario where it can be
// injected.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/explore/yaml_tree.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {

/// One fault to inject at each point of one kind on one node: it fails each call of one kind in
/// turn, or kills the node at each event of one kind.
struct FaultSweep {
  YamlTree fault;

  /// Returns the scenario, without its expectations and tokens, plus a last fault that is injected
  /// at the `nth` point, counting from 1. Until that point the run is the same as the scenario's
  /// own.
  YamlTree scenarioAt(const harness::Scenario& scenario, std::uint64_t seed,
                      std::uint64_t nth) const;
};

std::vector<FaultSweep> sweepsOf(const harness::Scenario& scenario);

}  // namespace moonquake::explore
