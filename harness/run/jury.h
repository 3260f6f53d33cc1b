// Everything that judges a run, whichever way it is run: the checkers and the expectations.
#pragma once

#include "harness/checkers/checker.h"
#include "harness/run/window.h"
#include "reports/results/results.h"

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace moonquake::harness {

class Jury {
 public:
  /// Adds its members to the history's witnesses.
  Jury(History& history, Mode mode);

  /// The instants at which the nodes must be counted.
  std::set<TimePoint> closings() const;

  /// Fills in `violations`, their times, `events` and `stats`.
  /// Expectations count only if the run was `whole`.
  void report(reports::Run& run, bool whole) const;
  /// Why the run proves nothing, as far as its flows go, or "".
  std::string idleFlow() const;

 private:
  struct Juror {
    Promise promise;
    std::unique_ptr<Checker> checker;
  };
  struct Demand {
    const ExpectBlock& block;
    std::optional<std::size_t> flow;
    Window window;
  };

  void addDemands(const std::vector<ExpectBlock>& blocks, std::optional<std::size_t> flow);
  bool letsOff(const Demand& demand, const Expectation& expectation, std::uint64_t measured) const;
  std::string contextOf(const Demand& demand) const;

  History& history_;
  Mode mode_;
  std::vector<Juror> jurors_;
  Window all_;
  std::deque<Window> flows_;
  std::deque<Demand> demands_;
};

}  // namespace moonquake::harness
