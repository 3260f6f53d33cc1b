// Everything that judges a run, whichever way it is run: the checkers and the expectations.
#pragma once

#include "harness/checkers/checker.h"
#include "harness/run/demand.h"
#include "harness/run/window.h"
#include "reports/results/results.h"

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace moonquake::harness {

class Jury : Witness {
 public:
  /// Adds its members to the history's witnesses.
  Jury(History& history, Mode mode);

  /// The instants at which the nodes must be counted.
  std::set<TimePoint> closings() const;

  /// Fills in `violations`, their times, `events` and `stats`.
  /// Expectations count only if the run was `whole`.
  void report(reports::Run& run, bool whole) const;
  /// Why the run proves too little, as far as its pairs and its expectations go, or "".
  std::string whyInconclusive() const;

 private:
  struct Juror {
    Promise promise;
    std::unique_ptr<Checker> checker;
  };

  void concluded(const Task& task) override;
  std::string idlePair() const;

  History& history_;
  Mode mode_;
  std::vector<Juror> jurors_;
  Window all_;
  std::vector<bool> has_completed_;  ///< By lane.
  Paths paths_{history_};
  std::deque<Demand> demands_;
};

}  // namespace moonquake::harness
