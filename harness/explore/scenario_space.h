// What a generated scenario may contain, which depends on the mode and on the engine under test.
#pragma once

#include <moonquake/events.h>

#include <vector>

#include "harness/explore/yaml_tree.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {

/// By default it is that of our own engine in the simulator.
struct ScenarioSpace {
  /// The nodes have real threads, so the scenarios are short and busy, and aim at races.
  bool lockstep = false;
  harness::EngineCapabilities engine = harness::builtInCapabilities();
  /// The top-level keys that choose the engine and the mode, which every scenario gets.
  YamlTree keys{};
  std::vector<const harness::ActionSpec*> actions = harness::actionSpecs();
  std::vector<EventType> events = eventTypes();  ///< Those that can trigger a fault.
};

inline bool needsRdma(const harness::ActionSpec& action) {
  return action.scope.nic && !action.scope.one_way;
}

/// Returns the space of lockstep runs of the engine that the nodes of `sample` run.
ScenarioSpace lockstepSpaceOf(const harness::Scenario& sample);

}  // namespace moonquake::explore
