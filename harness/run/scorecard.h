// Records whether an engine kept, broke or did not exercise each promise in one run.
#pragma once

#include "harness/scenario/scenario.h"
#include "reports/results/results.h"

namespace moonquake::harness {

/// Fills in `library` and `promises` from the rest of the run, if an engine has a `scorecard_name`.
/// A promise counts as kept only if the run exercised it and `ran_to_end` is true.
void scorePromises(const Scenario& scenario, bool ran_to_end, reports::RunResult& run);

}  // namespace moonquake::harness
