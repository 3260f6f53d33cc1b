// Evaluates the expectations of one `expect` block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/run/measurement_window.h"

namespace moonquake::harness {

/// Whether an `expect` block of the flow or of the scenario says that the flow submits or completes
/// no task in that window. An empty `between` means the whole duration.
bool expectsNoTask(const Scenario& scenario, std::size_t flow,
                   std::optional<DurationRange> between);

class ExpectationChecker {
 public:
  enum class Outcome : std::uint8_t {
    kMet,
    kMissed,
    kMissedMaybeSlow,  ///< It was missed in a live run, in a way that a slow machine may explain.
    kNotJudged,        ///< It was missed, in a mode that the block excludes.
    kVacuous,          ///< It holds only because the window had no task.
  };

  /// Registers its window as an observer of the history.
  ExpectationChecker(RunHistory& history, const ExpectBlock& block,
                     std::optional<std::size_t> flow);

  const ExpectBlock& block() const { return block_; }
  const MeasurementWindow& window() const { return window_; }

  Outcome evaluate(const Expectation& expectation, RunMode mode,
                   const PathAvailability& paths) const;
  /// Whether the measured value is above what the expectation allows.
  bool isExceeded(const Expectation& expectation) const;
  /// Returns the flow pairs for which the expectation holds only because they had no task in the
  /// window.
  std::vector<FlowPairIndex> untestedFlowPairs(const Expectation& expectation, RunMode mode) const;
  /// For example, "in flow 2, between 1s and 2s, stall is 72ms; expected <= 50ms".
  std::string describe(const Expectation& expectation) const;
  /// For example, "stall in flow 2 between 1s and 2s".
  std::string name(const Expectation& expectation) const;

 private:
  /// Returns the block's expectation for that metric, or null.
  const Expectation* find(ExpectMetric metric) const;
  /// Whether tasks that were never sent count against the expectation's upper bound.
  bool includesUnsent(const Expectation& expectation) const;
  std::uint64_t unsentAgainst(const Expectation& expectation) const;
  bool isVacuous(const Expectation& expectation) const;
  bool dependsOnSpeed(const Expectation& expectation, const PathAvailability& paths) const;
  std::uint64_t amountAtAnySpeed(const Expectation& expectation,
                                 const PathAvailability& paths) const;
  std::string scopeText(std::string_view before, std::string_view after) const;

  const RunHistory& history_;
  const ExpectBlock& block_;
  std::optional<std::size_t> flow_;
  MeasurementWindow window_;
};

}  // namespace moonquake::harness
