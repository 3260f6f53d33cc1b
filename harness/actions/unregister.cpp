#include "harness/actions/action.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {
namespace {

void unregisterMemory(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    active.cluster.keepUnregistered(node, true);
    active.onUndo([&active, node] { active.cluster.keepUnregistered(node, false); });
  }
  active.countHits(active.nodes.size());
}

// A source registers its buffers when it first uses them, and a target after `register_after`.
bool hadRegisteredMemory(const FaultInterval& interval, const FlowPair& flow_pair) {
  if (flow_pair.source.index == interval.node) return interval.end > flow_pair.start;
  const RunHistory& history = flow_pair.context.history;
  const NodeSpec& node = history.scenario().nodes[interval.node];
  return interval.end > history.trafficStart() + node.start + node.register_after;
}

}  // namespace

FaultAction unregisterAction() {
  return {
      .spec = {.name = "unregister",
               .help = "The node unregisters its buffers, and registers none until the fault ends.",
               .kind = ActionKind::kCondition,
               .traits = {.replaces_memory = true, .blocks_traffic = true}},
      .activate = unregisterMemory,
      .affects = hadRegisteredMemory};
}

}  // namespace moonquake::harness
