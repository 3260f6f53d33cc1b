#include "harness/run/cluster_base.h"

#include <algorithm>

#include "harness/run/fault_exposure.h"
#include "harness/run/node_setup.h"
#include "harness/sim/gids.h"

namespace moonquake::harness {

Stage::Stage(const Parts& parts) : parts_(parts) {
  const std::vector<NodeSpec>& specs = parts.history.scenario().nodes;
  for (NodeIndex node = 0; node < specs.size(); ++node) {
    by_segment_name_[segmentNameOf(parts.history.scenario(), node)] = node;
    for (int nic = 0; nic < specs[node].nics; ++nic) by_gid_[softGid(node, nic)] = node;
  }
}

bool Stage::hadTraffic(const Spell& spell) const {
  return isExposed(parts_.workload.member(spell.node), spell, paths_);
}

std::optional<NodeIndex> Stage::ownerOf(const ibv_gid& gid) const {
  SoftGid bytes;
  std::ranges::copy(gid.raw, bytes.begin());
  const auto owner = by_gid_.find(sim::firstGid(bytes));
  return owner == by_gid_.end() ? std::nullopt : std::optional(owner->second);
}

void Stage::observe(NodeIndex node, const Event& event) {
  History& history = parts_.history;
  EngineEvent fact{.node = node,
                   .type = event.type,
                   .transport = event.transport,
                   .nic = event.nic,
                   .reason = event.reason};
  Event named = event;
  if (const auto peer = by_segment_name_.find(event.peer); peer != by_segment_name_.end()) {
    fact.peer = peer->second;
    named.peer = history.name(peer->second);
  }

  // Not the detail, which may quote an address.
  parts_.room.trace().add(
      history.name(node), toString(event.type),
      {fact.peer ? *fact.peer + 1 : 0, static_cast<std::uint64_t>(event.transport + 1),
       static_cast<std::uint64_t>(event.nic + 1), static_cast<std::uint64_t>(event.reason)});
  const bool routine =
      event.type == EventType::kTaskSubmitted || event.type == EventType::kNotificationSent;
  if (!routine) history.note(history.name(node), toString(named));
  history.tell(&Witness::emitted, fact);
}

}  // namespace moonquake::harness
