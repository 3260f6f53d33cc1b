#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void stopNodes(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    active.cluster.takeDown(node, ExitMode::kStop);
    active.countHits(1);
    active.onUndo([&active, node] { active.cluster.bringUp(node); });
  }
}

}  // namespace

FaultAction stopAction() {
  return {
      .spec = {.name = "stop",
               .help = "The node shuts down with work in flight, and restarts when the fault ends.",
               .kind = ActionKind::kCondition,
               .traits = {.replaces_memory = true, .blocks_traffic = true}},
      .activate = stopNodes};
}

}  // namespace moonquake::harness
