// One fault at a time, at every place where it can strike in a scenario.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/explore/yaml_tree.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {

/// One node's calls of one kind, to be failed; or its events of one kind, at which to kill it.
struct Series {
  Draft fault;

  /// The scenario, less its expectations and tokens, with a last fault that strikes at the Nth
  /// place, from 1. Until then the run is the scenario's own.
  Draft at(const harness::Scenario& scenario, std::uint64_t seed, std::uint64_t nth) const;
};

std::vector<Series> seriesOf(const harness::Scenario& scenario);

}  // namespace moonquake::explore
