#include "harness/explore/scenario_space.h"

#include "harness/run/adapted_scenario.h"

namespace moonquake::explore {
namespace {

bool hasSomethingToHit(const harness::ActionSpec& action,
                       const harness::EngineCapabilities& engine) {
  // GPU memory would need --soft-gpu on every replay.
  if (action.name == "gpu_unreachable") return false;
  if (action.name == "store_down") return engine.uses_metadata_store;
  // It is outside the fault model unless checksums can be turned on.
  if (action.name == "bit_flip" && !engine.takes_settings) return false;
  return engine.has_rdma || !needsRdma(action);
}

}  // namespace

ScenarioSpace lockstepSpaceOf(const harness::Scenario& sample) {
  ScenarioSpace space{.lockstep = true, .engine = sample.nodes.at(0).capabilities};
  for (const char* key : {"library", "profile"}) {
    if (const YamlTree* value = sample.document->find(key)) put(space.keys, key, *value);
  }
  // Otherwise `run` would simulate the file, where its seed means another run.
  if (space.keys.children.empty()) put(space.keys, "modes", "lockstep");
  std::erase_if(space.actions, [&](const harness::ActionSpec* action) {
    return !harness::canInject(*action, space.engine) || !hasSomethingToHit(*action, space.engine);
  });
  std::erase_if(space.events,
                [&](EventType event) { return !harness::canObserve(event, space.engine); });
  return space;
}

}  // namespace moonquake::explore
