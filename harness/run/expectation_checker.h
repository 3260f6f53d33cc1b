// One `expect` block, and what becomes of each of its expectations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/run/measurement_window.h"

namespace moonquake::harness {

/// Whether a block of the flow's, or of the scenario's, says that the flow submits or completes no
/// task in that window. None means all of the duration.
bool expectsNoTask(const Scenario& scenario, std::size_t flow,
                   std::optional<DurationRange> between);

class Demand {
 public:
  enum class Outcome : std::uint8_t {
    kMet,
    kMissed,
    kDoubtful,   ///< It was missed in a live run, in a way that the machine's speed may explain.
    kNotJudged,  ///< It was missed, in a mode that the block leaves out.
    kVacuous,    ///< It holds only because the window had no task.
  };

  /// Adds its window to the history's witnesses.
  Demand(History& history, const ExpectBlock& block, std::optional<std::size_t> flow);

  const ExpectBlock& block() const { return block_; }
  const Window& window() const { return window_; }

  Outcome judge(const Expectation& expectation, Mode mode, const Paths& paths) const;
  /// Whether more was measured than it allows.
  bool isExceeded(const Expectation& expectation) const;
  /// The lanes for which it holds only because they had no task in the window.
  std::vector<LaneIndex> untestedLanes(const Expectation& expectation, Mode mode) const;
  /// "in flow 2, between 1s and 2s, stall is 72ms; expected <= 50ms".
  std::string describe(const Expectation& expectation) const;
  /// "stall in flow 2 between 1s and 2s".
  std::string name(const Expectation& expectation) const;

 private:
  /// The block's expectation of that measure, or null.
  const Expectation* find(Measure measure) const;
  /// Whether tasks that were never sent count against its upper bound.
  bool includesUnsent(const Expectation& expectation) const;
  std::uint64_t unsentAgainst(const Expectation& expectation) const;
  bool isVacuous(const Expectation& expectation) const;
  bool dependsOnSpeed(const Expectation& expectation, const Paths& paths) const;
  std::uint64_t amountAtAnySpeed(const Expectation& expectation, const Paths& paths) const;
  std::string context(std::string_view before, std::string_view after) const;

  const History& history_;
  const ExpectBlock& block_;
  std::optional<std::size_t> flow_;
  Window window_;
};

}  // namespace moonquake::harness
