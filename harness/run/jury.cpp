#include "harness/run/jury.h"

#include "harness/run/run.h"
#include "harness/run/span_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace moonquake::harness {

using reports::Verdict;

Jury::Jury(History& history, Mode mode)
    : history_(history),
      mode_(mode),
      all_(history, std::nullopt, std::nullopt),
      has_completed_(history.lanes().size()) {
  for (const CheckerSpec& spec : checkerSpecs()) {
    jurors_.push_back({spec.promise, spec.make(history)});
    history.add(*jurors_.back().checker);
  }
  history.add(all_);
  history.add(*this);
  const Scenario& scenario = history.scenario();
  for (const ExpectBlock& block : scenario.expect)
    demands_.emplace_back(history, block, std::nullopt);
  for (std::size_t flow = 0; flow < scenario.flows.size(); ++flow) {
    for (const ExpectBlock& block : scenario.flows[flow].expect) {
      demands_.emplace_back(history, block, flow);
    }
  }
}

void Jury::concluded(const Task& task) {
  if (task.completed() && !task.probe) has_completed_[task.lane] = true;
}

std::set<TimePoint> Jury::closings() const {
  std::set<TimePoint> times;
  for (const Demand& demand : demands_) times.insert(demand.closes());
  return times;
}

void Jury::report(reports::Run& run, bool whole) const {
  run.stats = all_.stats();

  std::multimap<TimePoint, const Juror*> convinced;
  for (const Juror& juror : jurors_) {
    if (juror.checker->finding()) convinced.emplace(juror.checker->finding()->time, &juror);
  }
  for (const auto& [time, juror] : convinced) {
    const Finding& finding = *juror->checker->finding();
    if (run.violations.empty()) run.events = finding.events;
    run.violations.push_back({std::string(toString(juror->promise)), finding.message});
    run.timeline.violation_times.push_back(toSeconds(time - history_.origin()));
  }
  if (!whole) return;

  for (const Demand& demand : demands_) {
    for (const Expectation& expectation : demand.block().expectations) {
      const Demand::Outcome outcome = demand.judge(expectation, mode_, paths_);
      if (outcome == Demand::Outcome::kNotJudged) {
        run.not_judged.push_back(demand.name(expectation));
        run.not_applicable.push_back(
            (mode_ == Mode::kLive ? "on a real clock, " : "in the simulator, ") +
            demand.describe(expectation));
      }
      if (outcome != Demand::Outcome::kMissed) continue;
      if (run.violations.empty()) run.events = history_.notesBefore(demand.closes());
      run.violations.push_back(
          {std::string(toString(Promise::kExpect)), demand.describe(expectation)});
      run.timeline.violation_times.push_back(toSeconds(demand.closes() - history_.origin()));
    }
  }
}

std::string Jury::whyInconclusive() const {
  if (std::string why = idlePair(); !why.empty()) return why;
  for (const Demand& demand : demands_) {
    for (const Expectation& expectation : demand.block().expectations) {
      if (demand.judge(expectation, mode_, paths_) != Demand::Outcome::kVacuous) continue;
      return fmt::format(
          "no task was submitted to test {}; if none should be, expect \"submitted: 0\"",
          demand.name(expectation));
    }
  }
  return "";
}

std::string Jury::idlePair() const {
  LaneIndex lane = 0;
  for (const Flow& flow : history_.scenario().flows) {
    for (std::size_t i = 0; i < flow.pairs.size(); ++i) {
      // A trace may give a pair nothing to do.
      if (has_completed_[lane++] || (!flow.replay.empty() && flow.replay[i].empty())) continue;
      return fmt::format("the flow {} never completed a task from {} to {}", flow.identity,
                         history_.name(flow.pairs[i].from), history_.name(flow.pairs[i].to));
    }
  }
  return "";
}

void judge(const Scenario& scenario, reports::Run& run) {
  const auto absence = [](Promise promise) {
    return reports::Violation{
        std::string(toString(Promise::kExpect)),
        fmt::format("{} was not violated, though the scenario demands it", toString(promise))};
  };
  for (const Promise promise : scenario.violations) std::erase(run.violations, absence(promise));

  const auto demanded = [&](const reports::Violation& violation) {
    return std::ranges::any_of(scenario.violations, [&](Promise promise) {
      return toString(promise) == violation.promise;
    });
  };
  run.verdict = run.reason.empty() ? Verdict::kPass : Verdict::kInconclusive;
  if (!std::ranges::all_of(run.violations, demanded)) run.verdict = Verdict::kFail;

  std::vector<reports::Violation> absences;
  for (const Promise promise : scenario.violations) {
    const auto found =
        std::ranges::count(run.violations, toString(promise), &reports::Violation::promise);
    if (found == 0 && run.reason.empty()) absences.push_back(absence(promise));
  }
  if (!absences.empty()) run.verdict = Verdict::kFail;
  run.violations.insert(run.violations.end(), absences.begin(), absences.end());
  if (run.verdict == Verdict::kFail) run.reason.clear();
}

}  // namespace moonquake::harness
