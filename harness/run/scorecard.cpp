#include "harness/run/scorecard.h"

#include <algorithm>

#include "harness/checkers/checker.h"

namespace moonquake::harness {
namespace {

using reports::PromiseOutcome;

bool replacesMemory(const reports::FaultStats& fault) {
  return fault.fired > 0 && std::ranges::any_of(actionSpecs(), [&](const ActionSpec* action) {
           return action->name == fault.action && action->traits.replaces_memory;
         });
}

bool wasExercised(Promise promise, const Scenario& scenario, const reports::RunResult& run) {
  if (run.stats.completed == 0) return false;
  if (promise == Promise::kNotification) return std::ranges::any_of(scenario.flows, &Flow::notify);
  if (promise == Promise::kFreshness) return std::ranges::any_of(run.faults, replacesMemory);
  return true;
}

const char* outcomeOf(Promise promise, const Scenario& scenario, bool ran_to_end,
                      const reports::RunResult& run) {
  // A scenario that expects this violation causes it with a fault that no engine has to survive.
  if (std::ranges::count(scenario.violations, promise) > 0) return PromiseOutcome::kUntested;
  if (std::ranges::count(run.violations, toString(promise), &reports::Violation::promise) > 0) {
    return PromiseOutcome::kBroken;
  }
  const bool kept = ran_to_end && wasExercised(promise, scenario, run);
  return kept ? PromiseOutcome::kKept : PromiseOutcome::kUntested;
}

/// Returns the part of the promise that cannot be checked through the classic C interface, if any.
std::string partNotApplicable(Promise promise) {
  switch (promise) {
    case Promise::kIntegrity:
      return "a whole batch's status";
    case Promise::kFinality:
      return "fencePeer";
    case Promise::kFreshness:
      return "the buffers that openSegment shows";
    case Promise::kLeak:
      return "bounds on a running engine";
    default:
      return "";
  }
}

}  // namespace

void scorePromises(const Scenario& scenario, bool ran_to_end, reports::RunResult& run) {
  for (const std::string& library : librariesOf(scenario)) {
    run.library += (run.library.empty() ? "" : ", ") + library;
  }
  for (const CheckerSpec& spec : checkerSpecs()) {
    run.promises.push_back({std::string(toString(spec.promise)),
                            outcomeOf(spec.promise, scenario, ran_to_end, run),
                            partNotApplicable(spec.promise)});
  }
}

}  // namespace moonquake::harness
