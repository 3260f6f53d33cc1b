#include "harness/actions/action.h"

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

}  // namespace

Action freezeAction() {
  return {.spec = {.name = "freeze",
                   .help = "The node halts as by SIGSTOP; its NICs and its kernel keep working.",
                   .kind = ActionKind::kCondition,
                   .traits = {.blocks = true, .leaves_no_trace = true}},
          .harm = freezesAll,
          .impose = freezeNodes};
}

}  // namespace moonquake::harness
