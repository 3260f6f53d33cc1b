#include "harness/run/sim_cluster.h"

#include <fmt/core.h>

#include "harness/run/node_setup.h"
#include "harness/sim/stream_network.h"

namespace moonquake::harness {

SimCluster::SimCluster(const Parts& parts) : Stage(parts), room_(parts.room) {
  for (NodeIndex node = 0; node < parts.history.scenario().nodes.size(); ++node) {
    add(nodes_.emplace_back(parts, node, observer(node)));
  }
  if (!parts.history.scenario().store) return;
  store_process_ = room_.addHost(kStoreHost).startProcess();
  store_.emplace(*store_process_, Address{kStoreHost, kControlPort});
}

void SimCluster::report(reports::Run& run) const {
  run.trace_hash = fmt::format("{:016x}", room_.trace().hash());
}

std::uint64_t SimCluster::removeRule(sim::RuleId rule) {
  room_.rules().remove(rule);
  return room_.rules().hits(rule);
}

std::size_t SimCluster::resetStreams(const sim::Rule& where) { return room_.streams().cut(where); }

std::size_t SimCluster::sendStrays(NodeIndex node, std::optional<sim::Traffic> only,
                                   const std::string& fragment) {
  if (!strays_) {
    stranger_ = room_.addHost("(stranger)").startProcess();
    strays_.emplace(*stranger_);
  }
  std::size_t count = 0;
  for (const auto& [address, purpose] :
       room_.streams().listeners(*room_.findHost(parts().history.name(node)))) {
    if (only && only != sim::trafficOf(purpose)) continue;
    strays_->send(address, purpose, fragment);
    ++count;
  }
  return count;
}

}  // namespace moonquake::harness
