#include "harness/run/checker_suite.h"

#include "harness/run/bounded_span_list.h"
#include "harness/run/run.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace moonquake::harness {

using reports::Verdict;

namespace {

void makeInconclusive(reports::Run& run, const std::string& reason) {
  if (run.reason.empty()) run.reason = reason;
}

void leaveUnjudged(reports::Run& run, Mode mode, const std::string& name, const std::string& why) {
  if (std::ranges::count(run.not_judged, name) == 0) run.not_judged.push_back(name);
  run.not_applicable.push_back((mode == Mode::kLive ? "on a real clock, " : "in the simulator, ") +
                               why);
}

}  // namespace

Jury::Jury(History& history, Mode mode)
    : history_(history),
      mode_(mode),
      all_(history, std::nullopt, std::nullopt),
      progress_(history.lanes().size()) {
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
  if (!task.completed() || task.probe || progress_[task.lane] == Progress::kCompleted) return;
  // A task that no fault has touched may simply have been submitted near the end.
  const bool counts =
      task.ended < history_.healing() ||
      paths_.isUndisturbed(history_.pairOf(task.lane), {task.submitted, task.ended});
  progress_[task.lane] = counts ? Progress::kCompleted : Progress::kCompletedAfterHealing;
}

std::set<TimePoint> Jury::closings() const {
  std::set<TimePoint> times;
  for (const Demand& demand : demands_) times.insert(demand.window().closes());
  return times;
}

void Jury::report(reports::Run& run, bool whole, const Simulated& simulated) const {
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

  judgePairs(run, simulated);
  for (std::size_t block = 0; block < demands_.size(); ++block) {
    for (const Expectation& expectation : demands_[block].block().expectations) {
      if (whole || demands_[block].judge(expectation, mode_, paths_) == Demand::Outcome::kVacuous) {
        judgeExpectation(run, block, expectation, simulated);
      }
    }
  }
}

void Jury::judgePairs(reports::Run& run, const Simulated& simulated) const {
  const Scenario& scenario = history_.scenario();
  for (LaneIndex lane = 0; lane < progress_.size(); ++lane) {
    const LaneSpec& spec = history_.lanes()[lane];
    const Flow& flow = scenario.flows[spec.flow];
    // A trace may give a pair nothing to do.
    if (progress_[lane] == Progress::kCompleted || (!flow.replay.empty() && spec.trace.empty()) ||
        expectsNoTask(scenario, spec.flow, std::nullopt)) {
      continue;
    }
    const bool late = progress_[lane] == Progress::kCompletedAfterHealing;
    const std::string what = fmt::format("the flow {} never completed a task {}{}", flow.identity,
                                         pairText(lane), late ? " until the faults had ended" : "");
    bool certain = !late || mode_ == Mode::kSim;
    if (!certain) {
      const Jury* other = simulated();
      certain =
          other != nullptr
              ? other->progress_[lane] != Progress::kCompleted
              : paths_.isCutOff(spec.pair, {all_.activePeriod(lane).from, history_.healing()});
    }
    if (certain) return makeInconclusive(run, what);
    leaveUnjudged(run, mode_, "progress within duration", what);
  }
}

void Jury::judgeExpectation(reports::Run& run, std::size_t block, const Expectation& expectation,
                            const Simulated& simulated) const {
  using enum Demand::Outcome;
  const Demand& demand = demands_[block];
  const Demand::Outcome outcome = demand.judge(expectation, mode_, paths_);
  if (outcome == kMet) return judgeCoverage(run, block, expectation, simulated);
  if (outcome == kVacuous) {
    return makeInconclusive(
        run, fmt::format("no task was submitted to test {}; if none should be, expect "
                         "\"submitted: 0\"",
                         demand.name(expectation)));
  }

  std::string message = demand.describe(expectation);
  if (outcome != kMissed) {
    const Jury* other = outcome == kDoubtful ? simulated() : nullptr;
    const bool confirmed =
        other != nullptr &&
        other->demands_[block].judge(expectation, Mode::kSim, other->paths_) == kMissed &&
        other->demands_[block].isExceeded(expectation) == demand.isExceeded(expectation);
    if (!confirmed) return leaveUnjudged(run, mode_, demand.name(expectation), message);
    message += "\nthe simulator misses it too, so the machine's speed is not the cause";
  }
  const TimePoint closes = demand.window().closes();
  if (run.violations.empty()) run.events = history_.notesBefore(closes);
  run.violations.push_back({std::string(toString(Promise::kExpect)), message});
  run.timeline.violation_times.push_back(toSeconds(closes - history_.origin()));
}

void Jury::judgeCoverage(reports::Run& run, std::size_t block, const Expectation& expectation,
                         const Simulated& simulated) const {
  const Demand& demand = demands_[block];
  const std::vector<LaneIndex> lanes = demand.untestedLanes(expectation, mode_);
  if (lanes.empty()) return;
  const Jury* other = mode_ == Mode::kLive ? simulated() : this;
  const std::vector<LaneIndex> also =
      other != nullptr ? other->demands_[block].window().silentLanes() : std::vector<LaneIndex>();
  const auto certain = std::ranges::find_if(lanes, [&](LaneIndex lane) {
    return other != nullptr
               ? std::ranges::binary_search(also, lane)
               : paths_.isCutOff(history_.pairOf(lane), demand.window().activePeriod(lane));
  });
  const std::string what = fmt::format("no task was submitted {} to test {}",
                                       pairText(certain != lanes.end() ? *certain : lanes.front()),
                                       demand.name(expectation));
  if (certain == lanes.end()) return leaveUnjudged(run, mode_, demand.name(expectation), what);
  makeInconclusive(run, what + "; move the window, or give the block to the other flows");
}

std::string Jury::pairText(LaneIndex lane) const {
  const NodePair pair = history_.pairOf(lane);
  return fmt::format("from {} to {}", history_.name(pair.from), history_.name(pair.to));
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
