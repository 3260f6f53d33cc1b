// One `expect` block, and what becomes of each of its expectations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "harness/run/window.h"

namespace moonquake::harness {

class Demand {
 public:
  enum class Outcome : std::uint8_t {
    kMet,
    kMissed,
    kNotJudged,  ///< It was missed, in a way that the machine's speed or the block's modes excuse.
    kVacuous,    ///< It holds only because the window had no task.
  };

  /// Adds its window to the history's witnesses.
  Demand(History& history, const ExpectBlock& block, std::optional<std::size_t> flow);

  const ExpectBlock& block() const { return block_; }
  TimePoint closes() const { return window_.closes(); }

  Outcome judge(const Expectation& expectation, Mode mode, const Paths& paths) const;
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
