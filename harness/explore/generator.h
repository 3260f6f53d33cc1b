// Generates a whole scenario from one seed. docs/reference/explore.md says what is varied.
#pragma once

#include <moonquake/events.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "harness/explore/scenario_space.h"
#include "harness/explore/yaml_tree.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {

/// A fault that a generated scenario should contain: its action, and the event that triggers it, if
/// any.
struct PlannedFault {
  const harness::ActionSpec* action = nullptr;
  std::optional<EventType> event;
};

/// Returns the faults planned for the seed's scenario. This is much faster than generating the
/// scenario.
std::vector<PlannedFault> plannedFaultsOf(std::uint64_t seed, const ScenarioSpace& space);

/// The scenario is valid, is inside the fault model, and is the same under every compiler.
YamlTree generateScenario(std::uint64_t seed, const ScenarioSpace& space = {});

/// Returns false if the scenario has faults against which the engine promises no protection, or a
/// timeout too short for any segment to be opened.
bool insideFaultModel(const harness::Scenario& scenario);

}  // namespace moonquake::explore
