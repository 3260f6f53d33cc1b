#include "harness/actions/action.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {
namespace {

void withhold(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    strike.cluster.withholdMemory(node, true);
    strike.onUndo([&strike, node] { strike.cluster.withholdMemory(node, false); });
  }
  strike.countHits(strike.nodes.size());
}

// A source registers its buffers as it first uses them, and a target after `register_after`.
bool hadMemoryToWithhold(const Spell& spell, const Lane& lane) {
  if (lane.source.index == spell.node) return spell.end > lane.start;
  const History& history = lane.context.history;
  const NodeSpec& node = history.scenario().nodes[spell.node];
  return spell.end > history.origin() + node.start + node.register_after;
}

}  // namespace

Action unregisterAction() {
  return {.spec = {.name = "unregister",
                   .help = "The node unregisters its buffers, and registers none until this ends.",
                   .kind = ActionKind::kCondition,
                   .traits = {.replaces_memory = true, .blocks = true}},
          .impose = withhold,
          .concerns = hadMemoryToWithhold};
}

}  // namespace moonquake::harness
