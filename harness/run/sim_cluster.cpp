#include "harness/run/sim_cluster.h"

#include <algorithm>

#include "harness/sim/stream_network.h"

namespace moonquake::harness {

SimCluster::SimCluster(sim::Room& room, History& history, Workload& workload,
                       const RunOptions& options)
    : room_(room), history_(history), workload_(workload), options_(options) {
  for (NodeIndex node = 0; node < history.scenario().nodes.size(); ++node) {
    const NodeSpec& spec = history.scenario().nodes[node];
    by_segment_name_[segmentNameOf(spec)] = node;
    for (int nic = 0; nic < spec.nics; ++nic) by_gid_[softGid(node, nic)] = node;
    nodes_.emplace_back(room, history, workload.member(node), options,
                        [this, node](const Event& event) { observe(node, event); });
  }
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
       room_.streams().listeners(*room_.findHost(history_.name(node)))) {
    if (only && (only == sim::Traffic::kTcp) != (purpose == Purpose::kData)) continue;
    strays_->send(address, purpose, fragment);
    ++count;
  }
  return count;
}

std::optional<NodeIndex> SimCluster::ownerOf(const ibv_gid& gid) const {
  SoftGid bytes;
  std::ranges::copy(gid.raw, bytes.begin());
  const auto owner = by_gid_.find(sim::firstGid(bytes));
  return owner == by_gid_.end() ? std::nullopt : std::optional(owner->second);
}

void SimCluster::observe(NodeIndex node, const Event& event) {
  EngineEvent fact{.node = node, .type = event.type, .transport = event.transport};
  Event named = event;
  if (const auto peer = by_segment_name_.find(event.peer); peer != by_segment_name_.end()) {
    fact.peer = peer->second;
    named.peer = history_.name(peer->second);
  }

  // Not the detail, which may quote an address.
  room_.trace().add(
      history_.name(node), toString(event.type),
      {fact.peer ? *fact.peer + 1 : 0, static_cast<std::uint64_t>(event.transport + 1),
       static_cast<std::uint64_t>(event.nic + 1), static_cast<std::uint64_t>(event.reason)});
  const bool routine =
      event.type == EventType::kTaskSubmitted || event.type == EventType::kNotificationSent;
  if (!routine || (options_.on_event && options_.routine_events)) {
    history_.note(history_.name(node), toString(named), routine);
  }
  history_.tell(&Witness::emitted, fact);
}

}  // namespace moonquake::harness
