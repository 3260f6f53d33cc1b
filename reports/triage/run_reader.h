// The failures of one run of a scenario. They are keyed by what broke, never by the seed.
#pragma once

#include "reports/results/results.h"
#include "reports/triage/failure_collector.h"
#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// No sighting gets a rank above `ceiling`.
void readRun(const Run& run, Tally& tally, const FrameFilter& filter, Rank ceiling = Rank::kCause);

}  // namespace moonquake::reports
