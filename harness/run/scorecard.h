// What one run says of each promise of a foreign library's.
#pragma once

#include "harness/scenario/scenario.h"
#include "reports/results/results.h"

namespace moonquake::harness {

/// Fills in `library` and `promises` from the rest of the run, which was `whole` if it reached its
/// end. A promise is kept only by a run that put it to the test.
void score(const Scenario& scenario, bool whole, reports::Run& run);

}  // namespace moonquake::harness
