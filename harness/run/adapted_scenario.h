// Removes from a scenario what does not apply to a run, such as whatever its nodes' engines lack
// the capabilities for.
#pragma once

#include <string>
#include <vector>

#include "harness/scenario/scenario.h"

namespace moonquake::harness {

struct AdaptedScenario {
  Scenario scenario;
  std::vector<std::string> not_applicable{};  ///< Each thing that was removed, with the reason.
  std::vector<std::string> not_judged{};      ///< The keys of the expectations that were removed.
  std::string reason_to_skip{};
};

AdaptedScenario adaptToCapabilities(const Scenario& scenario);

/// Returns whether the engine has the calls and the hooks that the action needs.
bool canInject(const ActionSpec& action, const EngineCapabilities& engine);
/// Returns whether a fault can wait for this event of the engine.
bool canObserve(EventType event, const EngineCapabilities& engine);

/// Makes every `expect` block apply in no mode, so that a miss is reported but fails no run.
void judgeOnlyPromises(Scenario& scenario);

}  // namespace moonquake::harness
