// What became of each case, as text and as JSON. docs/benchmarks.md describes both.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "harness/bench/bench_case.h"
#include "harness/bench/case_runner.h"
#include "reports/results/results.h"

namespace moonquake::bench {

struct Outcome {
  Case what;
  std::optional<Measured> measured{};
  std::optional<Figures> baseline{};
  bool soft_device = false;
  std::string skipped{};  ///< The reason, as is the next.
  std::string failed{};

  /// The software device's speed must never pass for a NIC's.
  std::string name() const { return (soft_device ? "soft-" : "") + what.name(); }
};

std::string tableHead();
std::string tableRow(const Outcome& outcome);

/// One line.
std::string toJson(const Outcome& outcome);
/// A results.json.
std::string toJson(std::span<const Outcome> outcomes, const reports::Build& build);

}  // namespace moonquake::bench
