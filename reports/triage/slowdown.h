// Benchmarks that have become worse than their noise explains, as failures.
#pragma once

#include <string>
#include <vector>

#include "reports/results/trend.h"
#include "reports/triage/failure.h"

namespace moonquake::reports {

/// Adds one for each of the findings' benchmarks that is slow, by the trends up to this run. If
/// they already have it for this run, as after an earlier recording, that ratio is the one judged.
void addSlowdowns(Findings& findings, std::vector<Trend> trends, const std::string& run,
                  const std::string& leg);

/// Its name among a leg's tests, by which the history knows that a run has checked it.
std::string testNameOf(const BenchmarkRatio& benchmark);

}  // namespace moonquake::reports
