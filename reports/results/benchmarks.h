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
  double noise = 0;  ///< The ratio's standard error, as a share of it; 0 if it is not known.
  bool lower_is_better = false;
  double target = 0;    ///< 0 if it has none.
  std::string setup{};  ///< Only ratios with the same are compared.
  std::string reproduce{};
  Build build{};  ///< Set in merged results only.

  bool meetsTarget() const { return lower_is_better ? ratio <= target : ratio >= target; }
  bool operator==(const BenchmarkRatio&) const = default;
};

struct BenchmarkResults {
  Build build;
  std::vector<BenchmarkRatio> benchmarks;
};

/// Nothing if the file has `runs`, or no `benchmarks`. A case with no baseline is left out. These
/// throw as parseResults and readResults do.
std::optional<BenchmarkResults> parseBenchmarks(std::string_view json);
std::optional<BenchmarkResults> readBenchmarks(const std::string& path);

std::string formatBenchmarks(const BenchmarkResults& results);

}  // namespace moonquake::reports
