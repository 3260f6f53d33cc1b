#include "harness/run/jury.h"

#include "engine/text/quantity.h"
#include "harness/run/run.h"
#include "harness/run/span_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace moonquake::harness {

using reports::Verdict;

Jury::Jury(History& history, Mode mode)
    : history_(history), mode_(mode), all_(history, std::nullopt, std::nullopt) {
  for (const CheckerSpec& spec : checkerSpecs()) {
    jurors_.push_back({spec.promise, spec.make(history)});
    history.add(*jurors_.back().checker);
  }
  history.add(all_);
  const Scenario& scenario = history.scenario();
  addDemands(scenario.expect, std::nullopt);
  for (std::size_t flow = 0; flow < scenario.flows.size(); ++flow) {
    history.add(flows_.emplace_back(history, flow, std::nullopt));
    addDemands(scenario.flows[flow].expect, flow);
  }
}

void Jury::addDemands(const std::vector<ExpectBlock>& blocks, std::optional<std::size_t> flow) {
  for (const ExpectBlock& block : blocks) {
    demands_.push_back({block, flow, Window(history_, flow, block.between)});
    history_.add(demands_.back().window);
  }
}

std::set<TimePoint> Jury::closings() const {
  std::set<TimePoint> times;
  for (const Demand& demand : demands_) times.insert(demand.window.closes());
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
    for (const Expectation& expectation : demand.block.expectations) {
      const std::uint64_t measured = demand.window.measure(expectation);
      if (expectation.holds(measured)) continue;
      if (letsOff(demand, expectation, measured)) {
        run.not_applicable.push_back("on a real clock, " + contextOf(demand) +
                                     expectation.describe(measured));
        continue;
      }
      if (run.violations.empty()) run.events = history_.notesBefore(demand.window.closes());
      run.violations.push_back({std::string(toString(Promise::kExpect)),
                                contextOf(demand) + expectation.describe(measured)});
      run.timeline.violation_times.push_back(toSeconds(demand.window.closes() - history_.origin()));
    }
  }
}

// Live, how much happens and when depends on the machine. Whether a thing happens at all does not,
// unless the engine's watchdogs or a short deadline bring it about.
bool Jury::letsOff(const Demand& demand, const Expectation& expectation,
                   std::uint64_t measured) const {
  if (mode_ == Mode::kSim) return false;

  const bool timed = demand.block.between.has_value();
  const bool wants_some = !expectation.holds(0);
  const bool wants_none = !wants_some && !expectation.holds(1);
  const TransportType transport = expectation.transport;
  switch (expectation.measure) {
    case Measure::kMemoryGrowth:
    case Measure::kFdGrowth:
    case Measure::kQpGrowth:
      return false;
    case Measure::kStall:
      return true;
    case Measure::kQps:
    case Measure::kFds:
      return timed || (measured > 0 && measured < expectation.value);
    case Measure::kFailovers:
      return timed || measured > 0;
    case Measure::kBytes:
    case Measure::kCompleted:
      if (wants_some) return timed || demand.window.everCompleted(expectation);
      if (transport != UNSPEC && transport != history_.scenario().transports.front()) return true;
      break;
    case Measure::kFailed:
      if (measured > 0 && measured == demand.window.hastyTimeouts(expectation)) return true;
      break;
    case Measure::kSubmitted:
    case Measure::kConnects:
      break;
  }
  return timed || (measured > 0 && !wants_none);
}

std::string Jury::contextOf(const Demand& demand) const {
  std::string text;
  if (demand.flow) text += fmt::format("in flow {}, ", *demand.flow + 1);
  if (const auto& between = demand.block.between) {
    text += fmt::format("between {} and {}, ", text::formatDuration(between->low),
                        text::formatDuration(between->high));
  }
  return text;
}

std::string Jury::idleFlow() const {
  for (std::size_t flow = 0; flow < flows_.size(); ++flow) {
    if (flows_[flow].stats().completed > 0) continue;
    return fmt::format("the flow {} never completed a task",
                       history_.scenario().flows[flow].identity);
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
