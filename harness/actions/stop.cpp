#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void stopNodes(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    strike.cluster.takeDown(node, Exit::kStop);
    strike.countHits(1);
    strike.onUndo([&strike, node] { strike.cluster.bringUp(node); });
  }
}

}  // namespace

Action stopAction() {
  return {
      .spec = {.name = "stop",
               .help = "The node shuts down with work in flight, and starts again when this ends.",
               .kind = ActionKind::kCondition,
               .traits = {.replaces_memory = true, .blocks = true}},
      .impose = stopNodes};
}

}  // namespace moonquake::harness
