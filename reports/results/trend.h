// A benchmark's ratios from run to run, and the detection of slowdowns among them.
// docs/internals/benchmarks.md gives the rule.
#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "reports/results/benchmarks.h"

namespace moonquake::reports {

struct TrendPoint {
  BenchmarkRatio measured;  ///< Its `build` has the commit and the leg.
  std::string run{};        ///< The run's id. It is empty if no history has recorded it.
  std::time_t time = 0;

  // `markSlowdowns` sets these from the earlier points. The ratios are 0 while there are too few of
  // those.
  double usual = 0;
  double limit = 0;  ///< The worst ratio that noise explains.
  bool slow = false;
};

/// The points of one case and baseline in one leg, oldest first. It is never empty.
using BenchmarkTrend = std::vector<TrendPoint>;

/// Appends the point to the trend that it belongs to, and returns that trend.
BenchmarkTrend& appendToTrend(std::vector<BenchmarkTrend>& trends, TrendPoint point);

void markSlowdowns(BenchmarkTrend& trend);

}  // namespace moonquake::reports
