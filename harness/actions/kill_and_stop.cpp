#include "harness/actions/action.h"

namespace moonquake::harness {
namespace {

template <ExitMode Mode>
void takeNodesDown(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    active.cluster.takeDown(node, Mode);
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
          .activate = takeNodesDown<ExitMode::kKill>};
}

FaultAction stopAction() {
  return {
      .spec = {.name = "stop",
               .help = "The node shuts down with work in flight, and restarts when the fault ends.",
               .kind = ActionKind::kCondition,
               .traits = {.replaces_memory = true, .blocks_traffic = true}},
      .activate = takeNodesDown<ExitMode::kStop>};
}

}  // namespace moonquake::harness
