// Everything that judges a run, whichever way it is run: the checkers and the expectations.
#pragma once

#include "harness/checkers/checker.h"
#include "harness/run/expectation_checker.h"
#include "harness/run/measurement_window.h"
#include "reports/results/results.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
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

  /// The jury of the same scenario and seed in the simulator, or null if there can be none. A live
  /// run asks for it only if the machine's speed may be to blame for something.
  using Simulated = std::function<const Jury*()>;

  /// Fills in `violations`, their times, `events`, `stats`, what is not judged and, if the pairs
  /// and the expectations prove too little, `reason`. A missed expectation counts only if the run
  /// was `whole`.
  void report(reports::Run& run, bool whole, const Simulated& simulated) const;

 private:
  struct Juror {
    Promise promise;
    std::unique_ptr<Checker> checker;
  };

  /// The best that a lane has done.
  enum class Progress : std::uint8_t { kNone, kCompletedAfterHealing, kCompleted };

  void concluded(const Task& task) override;
  void judgePairs(reports::Run& run, const Simulated& simulated) const;
  void judgeExpectation(reports::Run& run, std::size_t block, const Expectation& expectation,
                        const Simulated& simulated) const;
  void judgeCoverage(reports::Run& run, std::size_t block, const Expectation& expectation,
                     const Simulated& simulated) const;
  std::string pairText(LaneIndex lane) const;

  History& history_;
  Mode mode_;
  std::vector<Juror> jurors_;
  Window all_;
  std::vector<Progress> progress_;  ///< By lane.
  Paths paths_{history_};
  std::deque<Demand> demands_;
};

}  // namespace moonquake::harness
