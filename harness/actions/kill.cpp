#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

void killNodes(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    active.cluster.takeDown(node, ExitMode::kKill);
    active.countHits(1);
    active.onUndo([&active, node] { active.cluster.bringUp(node); });
  }
}

}  // namespace

FaultAction killAction() {
  return {.spec = {.name = "kill",
                   .help = "The node is killed, as by SIGKILL, and restarts when the fault ends.",
                   .kind = ActionKind::kCondition,
                   .traits = {.replaces_memory = true, .blocks_traffic = true}},
          .activate = killNodes};
}

}  // namespace moonquake::harness
