// Shrinks a failing scenario for as long as it still fails in the same way.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "harness/explore/trials.h"
#include "harness/explore/yaml_tree.h"

namespace moonquake::explore {

/// Returns the shrink candidates: every way to make the scenario smaller by one step, largest
/// reduction first. Each is strictly smaller, so shrinking terminates; many are not valid
/// scenarios. With `may_widen`, some drop a key that narrows a fault, which makes the fault shorter
/// to write but harsher.
std::vector<YamlTree> reductionsOf(const YamlTree& scenario, bool may_widen = true);

struct ShrinkResult {
  YamlTree scenario;       ///< Includes the seed on which it fails.
  reports::RunResult run;  ///< The failing run of that scenario.
  std::uint64_t trials = 0;
  bool finished = false;  ///< True if no further reduction preserves the failure.
  /// In lockstep the result is run once more. This is false if that run was not the same.
  bool repeats = true;
};

/// `failure` is the run of the scenario's own seed. `should_continue` is called several times a
/// second. Unless it returns false, the result depends on neither the number of jobs nor the
/// machine.
ShrinkResult shrink(const TrialOptions& trial_options, YamlTree scenario,
                    reports::RunResult failure, const std::function<bool()>& should_continue);

}  // namespace moonquake::explore
