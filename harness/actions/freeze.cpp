#include "harness/actions/action.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {
namespace {

void freezeNodes(ActiveFault& active) {
  for (const NodeIndex node : active.nodes) {
    active.cluster.freeze(node);
    active.countHits(1);
    active.onUndo([&active, node] { active.cluster.thaw(node); });
  }
}

FaultImpact freezeImpact(const Fault& /*fault*/) {
  return {FaultImpact::Kind::kFreeze, true, true, true};
}

bool needsFrozenNode(const FaultInterval& interval, const FlowPair& flow_pair) {
  const bool is_source = flow_pair.source.index == interval.node;
  const WorkloadNode& node = is_source ? flow_pair.source : flow_pair.target;
  if (node.app == nullptr && node.last_exit <= interval.begin) return false;
  // The node that serves a file takes no part in a transfer once its segment is open.
  const bool is_open = !flow_pair.blocked && flow_pair.last_opened < interval.begin;
  return is_source || !flow_pair.flow.to_file || flow_pair.flow.notify || !is_open;
}

}  // namespace

FaultAction freezeAction() {
  return {
      .spec = {.name = "freeze",
               .help =
                   "The node is suspended, as by SIGSTOP. Its NICs and its kernel keep working.",
               .kind = ActionKind::kCondition,
               .traits = {.blocks_traffic = true, .no_aftereffects = true}},
      .impact = freezeImpact,
      .activate = freezeNodes,
      .affects = needsFrozenNode};
}

}  // namespace moonquake::harness
