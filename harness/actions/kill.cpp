#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void killNodes(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    strike.cluster.takeDown(node, Exit::kKill);
    strike.countHits(1);
    strike.onUndo([&strike, node] { strike.cluster.bringUp(node); });
  }
}

}  // namespace

Action killAction() {
  return {.spec = {.name = "kill",
                   .help = "The node dies as by SIGKILL, and starts again when this ends.",
                   .kind = ActionKind::kCondition,
                   .traits = {.replaces_memory = true, .blocks = true}},
          .impose = killNodes};
}

}  // namespace moonquake::harness
