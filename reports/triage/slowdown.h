// Reports a benchmark as a failure when it has become worse than its noise explains.
#pragma once

#include <string>
#include <vector>

#include "reports/results/trend.h"
#include "reports/triage/failure.h"

namespace moonquake::reports {

/// Adds a failure for each benchmark in `findings` that is slow according to the trends up to this
/// run. If a trend already has a ratio for this run, as after an earlier recording, that ratio is
/// the one judged.
void addSlowdowns(TriageFindings& findings, std::vector<BenchmarkTrend> trends,
                  const std::string& run, const std::string& leg);

/// Returns the benchmark's name among a leg's tests, by which the history knows that a run has
/// checked it.
std::string testNameOf(const BenchmarkRatio& benchmark);

}  // namespace moonquake::reports
