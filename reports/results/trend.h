// A benchmark's ratios from run to run, and which of them are slowdowns. docs/benchmarks.md gives
// the rule.
#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "reports/results/benchmarks.h"

namespace moonquake::reports {

struct TrendPoint {
  BenchmarkRatio measured;  ///< Its `build` has the commit and the leg.
  std::string run{};        ///< Empty if no history has it.
  std::time_t time = 0;

  // Set by `judge`, from the points before. The ratios are 0 while there are too few.
  double usual = 0;
  double limit = 0;  ///< The worst that noise explains.
  bool slow = false;
};

/// One case and baseline in one leg, oldest first. Never empty.
using Trend = std::vector<TrendPoint>;

/// Adds the point at the end of its trend, which it returns.
Trend& extend(std::vector<Trend>& trends, TrendPoint point);

void judge(Trend& trend);

}  // namespace moonquake::reports
