// A results.json that has `benchmarks` in place of `runs`. docs/results.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

struct BenchmarkRatio {
  std::string name;  ///< The case.
  std::string baseline;
  double ratio = 0;
};

struct BenchmarkResults {
  Build build;
  std::vector<BenchmarkRatio> benchmarks;
};

/// Nothing if the file has `runs`, or no `benchmarks`. Throws as parseResults does.
std::optional<BenchmarkResults> parseBenchmarks(std::string_view json);

}  // namespace moonquake::reports
