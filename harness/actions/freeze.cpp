#include "harness/actions/action.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {
namespace {

void freezeNodes(Strike& strike) {
  for (const NodeIndex node : strike.nodes) {
    strike.cluster.freeze(node);
    strike.countHits(1);
    strike.onUndo([&strike, node] { strike.cluster.thaw(node); });
  }
}

Harm freezesAll(const Fault& /*fault*/) { return {Harm::Kind::kFreeze, true, true, true}; }

bool needsProcess(const Spell& spell, const Lane& lane) {
  const bool is_source = lane.source.index == spell.node;
  const Member& member = is_source ? lane.source : lane.target;
  if (member.app == nullptr && member.last_exit <= spell.begin) return false;
  // A file's owner takes no part in a transfer, once its segment is open.
  const bool is_open = !lane.blocked && lane.last_opened < spell.begin;
  return is_source || !lane.flow.to_file || lane.flow.notify || !is_open;
}

}  // namespace

Action freezeAction() {
  return {.spec = {.name = "freeze",
                   .help = "The node halts as by SIGSTOP; its NICs and its kernel keep working.",
                   .kind = ActionKind::kCondition,
                   .traits = {.blocks = true, .leaves_no_trace = true}},
          .harm = freezesAll,
          .impose = freezeNodes,
          .concerns = needsProcess};
}

}  // namespace moonquake::harness
