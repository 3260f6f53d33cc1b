#include "harness/run/checker_suite.h"

#include "harness/run/run.h"
#include "harness/run/timeline_recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

namespace moonquake::harness {

using reports::Verdict;

namespace {

void makeInconclusive(reports::RunResult& run, const std::string& reason) {
  if (run.reason.empty()) run.reason = reason;
}

void markNotJudged(reports::RunResult& run, RunMode mode, const std::string& name,
                   const std::string& why) {
  if (std::ranges::count(run.not_judged, name) == 0) run.not_judged.push_back(name);
  constexpr std::array kWhere{"in the simulator, ", "on a real clock, ", "in lockstep, "};
  run.not_applicable.push_back(kWhere[static_cast<std::size_t>(mode)] + why);
}

}  // namespace

CheckerSuite::CheckerSuite(RunHistory& history, RunMode mode)
    : history_(history),
      mode_(mode),
      whole_run_(history, std::nullopt, std::nullopt),
      progress_(history.flowPairs().size()) {
  for (const CheckerSpec& spec : checkerSpecs()) {
    checkers_.push_back({spec.promise, spec.make(history)});
    history.addObserver(*checkers_.back().checker);
  }
  history.addObserver(whole_run_);
  history.addObserver(*this);
  const Scenario& scenario = history.scenario();
  for (const ExpectBlock& block : scenario.expect)
    expectation_checkers_.emplace_back(history, block, std::nullopt);
  for (std::size_t flow = 0; flow < scenario.flows.size(); ++flow) {
    for (const ExpectBlock& block : scenario.flows[flow].expect) {
      expectation_checkers_.emplace_back(history, block, flow);
    }
  }
}

void CheckerSuite::onTaskOutcome(const TaskRecord& task) {
  if (!task.completed() || task.probe ||
      progress_[task.flow_pair] == FlowPairBestOutcome::kCompleted)
    return;
  // A task that no fault affected may have ended late just because it was submitted near the end.
  const bool counts =
      task.ended < history_.healTime() ||
      paths_.isFaultFree(history_.pairOf(task.flow_pair), {task.submitted, task.ended});
  progress_[task.flow_pair] =
      counts ? FlowPairBestOutcome::kCompleted : FlowPairBestOutcome::kCompletedAfterHealing;
}

std::set<TimePoint> CheckerSuite::windowEnds() const {
  std::set<TimePoint> times;
  for (const ExpectationChecker& checker : expectation_checkers_)
    times.insert(checker.window().endTime());
  return times;
}

bool CheckerSuite::isWaiting() const {
  return std::ranges::any_of(checkers_, [](const auto& each) { return each.checker->isWaiting(); });
}

void CheckerSuite::report(reports::RunResult& run, bool ran_to_end,
                          const SimulatedReference& simulated) const {
  run.stats = whole_run_.stats();

  std::multimap<TimePoint, const PromiseChecker*> violated;
  for (const PromiseChecker& entry : checkers_) {
    if (entry.checker->violation()) violated.emplace(entry.checker->violation()->time, &entry);
  }
  for (const auto& [time, entry] : violated) {
    const PromiseViolation& violation = *entry->checker->violation();
    if (run.violations.empty()) run.events = violation.events;
    run.violations.push_back({std::string(toString(entry->promise)), violation.message});
    run.timeline.violation_times.push_back(toSeconds(time - history_.trafficStart()));
  }

  checkProgress(run, simulated);
  for (std::size_t block = 0; block < expectation_checkers_.size(); ++block) {
    for (const Expectation& expectation : expectation_checkers_[block].block().expectations) {
      if (ran_to_end || expectation_checkers_[block].evaluate(expectation, mode_, paths_) ==
                            ExpectationChecker::Outcome::kVacuous) {
        checkExpectation(run, block, expectation, simulated);
      }
    }
  }
}

void CheckerSuite::checkProgress(reports::RunResult& run,
                                 const SimulatedReference& simulated) const {
  const Scenario& scenario = history_.scenario();
  for (FlowPairIndex flow_pair = 0; flow_pair < progress_.size(); ++flow_pair) {
    const FlowPairSpec& spec = history_.flowPairs()[flow_pair];
    const Flow& flow = scenario.flows[spec.flow];
    // A request trace may have no tasks for this pair.
    if (progress_[flow_pair] == FlowPairBestOutcome::kCompleted ||
        (!flow.replay.empty() && spec.trace.empty()) ||
        expectsNoTask(scenario, spec.flow, std::nullopt)) {
      continue;
    }
    const bool late = progress_[flow_pair] == FlowPairBestOutcome::kCompletedAfterHealing;
    const std::string what =
        fmt::format("the flow {} never completed a task {}{}", flow.identity, pairText(flow_pair),
                    late ? " until the faults had ended" : "");
    bool certain = !late || mode_ != RunMode::kLive;
    if (!certain) {
      const CheckerSuite* other = simulated();
      certain = other != nullptr
                    ? other->progress_[flow_pair] != FlowPairBestOutcome::kCompleted
                    : paths_.isCutOff(
                          spec.pair, {whole_run_.activeRange(flow_pair).from, history_.healTime()});
    }
    if (certain) return makeInconclusive(run, what);
    markNotJudged(run, mode_, "progress within duration", what);
  }
}

void CheckerSuite::checkExpectation(reports::RunResult& run, std::size_t block,
                                    const Expectation& expectation,
                                    const SimulatedReference& simulated) const {
  using enum ExpectationChecker::Outcome;
  const ExpectationChecker& checker = expectation_checkers_[block];
  if (expectation.metric == ExpectMetric::kBytes && expectation.transport != UNSPEC &&
      checker.window().hasUnattributedBytes()) {
    run.not_judged.push_back(checker.name(expectation));
    return run.not_applicable.push_back(
        checker.name(expectation) + ", since some tasks were seen at neither a NIC nor a socket");
  }
  const ExpectationChecker::Outcome outcome = checker.evaluate(expectation, mode_, paths_);
  if (outcome == kMet) return checkCoverage(run, block, expectation, simulated);
  if (outcome == kVacuous) {
    return makeInconclusive(
        run, fmt::format("no task was submitted to test {}; if none should be, expect "
                         "\"submitted: 0\"",
                         checker.name(expectation)));
  }

  std::string message = checker.describe(expectation);
  if (outcome != kMissed) {
    const CheckerSuite* other = outcome == kMissedMaybeSlow ? simulated() : nullptr;
    const bool confirmed = other != nullptr &&
                           other->expectation_checkers_[block].evaluate(expectation, RunMode::kSim,
                                                                        other->paths_) == kMissed &&
                           other->expectation_checkers_[block].isExceeded(expectation) ==
                               checker.isExceeded(expectation);
    if (!confirmed) return markNotJudged(run, mode_, checker.name(expectation), message);
    message += "\nthe simulator misses it too, so the machine's speed is not the cause";
  }
  const TimePoint window_end = checker.window().endTime();
  if (run.violations.empty()) run.events = history_.notesBefore(window_end);
  run.violations.push_back({std::string(toString(Promise::kExpect)), message});
  run.timeline.violation_times.push_back(toSeconds(window_end - history_.trafficStart()));
}

void CheckerSuite::checkCoverage(reports::RunResult& run, std::size_t block,
                                 const Expectation& expectation,
                                 const SimulatedReference& simulated) const {
  const ExpectationChecker& checker = expectation_checkers_[block];
  const std::vector<FlowPairIndex> flow_pairs = checker.untestedFlowPairs(expectation, mode_);
  if (flow_pairs.empty()) return;
  const CheckerSuite* other = mode_ == RunMode::kLive ? simulated() : this;
  const std::vector<FlowPairIndex> idle_in_sim =
      other != nullptr ? other->expectation_checkers_[block].window().idleFlowPairs()
                       : std::vector<FlowPairIndex>();
  const auto certain = std::ranges::find_if(flow_pairs, [&](FlowPairIndex flow_pair) {
    return other != nullptr ? std::ranges::binary_search(idle_in_sim, flow_pair)
                            : paths_.isCutOff(history_.pairOf(flow_pair),
                                              checker.window().activeRange(flow_pair));
  });
  const std::string what =
      fmt::format("no task was submitted {} to test {}",
                  pairText(certain != flow_pairs.end() ? *certain : flow_pairs.front()),
                  checker.name(expectation));
  if (certain == flow_pairs.end())
    return markNotJudged(run, mode_, checker.name(expectation), what);
  makeInconclusive(run, what + "; move the window, or give the block to the other flows");
}

std::string CheckerSuite::pairText(FlowPairIndex flow_pair) const {
  const NodePair pair = history_.pairOf(flow_pair);
  return fmt::format("from {} to {}", history_.name(pair.from), history_.name(pair.to));
}

bool isExpected(const Scenario& scenario, const reports::Violation& violation) {
  const auto is_broken = [&](Promise promise) { return toString(promise) == violation.promise; };
  return std::ranges::any_of(scenario.violations, is_broken) ||
         !whyNotPromised(scenario, violation.promise).empty();
}

void assignVerdict(const Scenario& scenario, reports::RunResult& run) {
  const auto missing_violation = [](Promise promise) {
    return reports::Violation{
        std::string(toString(Promise::kExpect)),
        fmt::format("{} was not violated, though the scenario demands it", toString(promise))};
  };
  for (const Promise promise : scenario.violations)
    std::erase(run.violations, missing_violation(promise));

  const auto expected = [&](const reports::Violation& violation) {
    return isExpected(scenario, violation);
  };
  run.verdict = run.reason.empty() ? Verdict::kPass : Verdict::kInconclusive;
  if (!std::ranges::all_of(run.violations, expected)) run.verdict = Verdict::kFail;

  std::vector<reports::Violation> missing_violations;
  for (const Promise promise : scenario.violations) {
    const auto found =
        std::ranges::count(run.violations, toString(promise), &reports::Violation::promise);
    if (found == 0 && run.reason.empty()) missing_violations.push_back(missing_violation(promise));
  }
  if (!missing_violations.empty()) run.verdict = Verdict::kFail;
  run.violations.insert(run.violations.end(), missing_violations.begin(), missing_violations.end());
  if (run.verdict == Verdict::kFail) run.reason.clear();
}

}  // namespace moonquake::harness
