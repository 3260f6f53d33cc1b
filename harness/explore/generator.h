// A whole scenario from one seed. docs/explore.md says what is varied.
#pragma once

#include <moonquake/events.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "harness/explore/yaml_tree.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {

/// A fault's action, and the event that it waits for, if any.
struct Aim {
  const harness::ActionSpec* action = nullptr;
  std::optional<EventType> event;
};

/// The faults that the seed's scenario is meant to have. Far quicker than drawing it.
std::vector<Aim> aimsOf(std::uint64_t seed);

/// Valid, inside the fault model, and the same under every compiler.
Draft drawScenario(std::uint64_t seed);

/// False if it has faults from which the engine promises no protection, or a deadline within which
/// no segment could ever be opened.
bool insideFaultModel(const harness::Scenario& scenario);

}  // namespace moonquake::explore
