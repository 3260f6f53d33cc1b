#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void withhold(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    strike.cluster.withholdMemory(node, true);
    strike.onUndo([&strike, node] { strike.cluster.withholdMemory(node, false); });
  }
  strike.countHits(strike.nodes.size());
}

}  // namespace

Action unregisterAction() {
  return {.spec = {.name = "unregister",
                   .help = "The node unregisters its buffers, and registers none until this ends.",
                   .kind = ActionKind::kCondition,
                   .traits = {.replaces_memory = true, .blocks = true}},
          .impose = withhold};
}

}  // namespace moonquake::harness
