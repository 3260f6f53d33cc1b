// Finds the failures in one run of a scenario. They are keyed by what broke, never by the seed.
#pragma once

#include "reports/results/results.h"
#include "reports/triage/failure_collector.h"
#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// No sighting gets a rank above `max_rank`.
void readRun(const RunResult& run, FailureCollector& collector, const StackFrameFilter& filter,
             SightingRank max_rank = SightingRank::kRootCause);

}  // namespace moonquake::reports
