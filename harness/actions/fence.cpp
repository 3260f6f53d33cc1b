#include "harness/actions/action.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t fencePeers(ActiveFault& active, NodeIndex node) {
  WorkloadApp* app = active.cluster.app(node);
  return app == nullptr ? 0 : app->fence(active.fault.peers, active.fault.values.flag("alias"));
}

bool targetsFencingNode(const FaultInterval& interval, const FlowPair& flow_pair) {
  return flow_pair.target.index == interval.node;
}

std::string checkFence(const Fault& fault, const Scenario& scenario) {
  if (scenario.store && fault.values.flag("alias")) {
    return "a name in a metadata store has no aliases; remove \"alias\"";
  }
  for (const NodeIndex node : fault.nodes) {
    if (!servesFile(scenario, node)) continue;
    return scenario.nodes[node].name + "'s slots lie in a file, from which nobody can be fenced";
  }
  return "";
}

}  // namespace

FaultAction fenceAction() {
  return {
      .spec = {.name = "fence",
               .help = "The node calls `fencePeer`, and at once overwrites that peer's slots.",
               .kind = ActionKind::kSingleAct,
               .scope = {.peer = true},
               .keys = {{.name = "alias",
                         .type = ValueType::kFlag,
                         .help = "The node identifies the peer by an alias of the peer's host."}},
               .check = checkFence,
               .required_call = {.capability = &EngineCapabilities::has_fence,
                                 .name = "fencePeer",
                                 .on_every_node = true}},
      .inject = fencePeers,
      .affects = targetsFencingNode};
}

}  // namespace moonquake::harness
