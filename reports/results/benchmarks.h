// A results.json that has `benchmarks` in place of `runs`. docs/reference/results.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

/// One benchmark's result, as a ratio to its baseline.
struct BenchmarkRatio {
  std::string name;  ///< The name of the benchmark case.
  std::string baseline;
  double ratio = 0;
  double noise = 0;  ///< The relative standard error of the ratio, or 0 if it is unknown.
  bool lower_is_better = false;
  double target = 0;    ///< This is 0 if the benchmark has no target.
  std::string setup{};  ///< Only ratios with the same setup are compared.
  std::string reproduce{};
  BuildIdentity build{};  ///< This is set only in merged results.

  bool meetsTarget() const { return lower_is_better ? ratio <= target : ratio >= target; }
  bool operator==(const BenchmarkRatio&) const = default;
};

struct BenchmarkResults {
  BuildIdentity build;
  std::vector<BenchmarkRatio> benchmarks;
};

/// These return nothing if the file has `runs`, or has no `benchmarks`. A case with no baseline is
/// left out. They throw as parseResults and readResults do.
std::optional<BenchmarkResults> parseBenchmarks(std::string_view json);
std::optional<BenchmarkResults> readBenchmarks(const std::string& path);

std::string formatBenchmarks(const BenchmarkResults& results);

}  // namespace moonquake::reports
