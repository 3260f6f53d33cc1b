// One benchmark case's result, as a table row and as JSON. See docs/internals/benchmarks.md.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "harness/bench/bench_case.h"
#include "harness/bench/case_runner.h"
#include "reports/results/results.h"

namespace moonquake::bench {

struct CaseResult {
  BenchCase bench_case;
  std::optional<CaseMeasurement> measurement{};
  std::optional<PerfStats> baseline{};
  bool soft_device = false;
  std::string skip_reason{};
  std::string failure_reason{};

  /// The prefix keeps the software device's speed from being mistaken for a NIC's.
  std::string name() const { return (soft_device ? "soft-" : "") + bench_case.name(); }
};

std::string tableHeader();
std::string tableRow(const CaseResult& result);

/// Returns one line of JSON.
std::string toJson(const CaseResult& result);
/// Returns the contents of a results.json.
std::string toJson(std::span<const CaseResult> results, const reports::BuildIdentity& build);

}  // namespace moonquake::bench
