#include "harness/workload/workload.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace moonquake::harness {

Workload::Workload(History& history, Memory& memory, std::uint64_t seed,
                   std::size_t max_bytes_in_use, std::function<void(TimePoint, Closure)> schedule)
    : context_{history, memory,
               Pattern(Random(seed, "pattern").next(),
                       std::max(history.lanes().size(), history.scenario().nodes.size())),
               max_bytes_in_use} {
  context_.schedule = std::move(schedule);
  const Scenario& scenario = history.scenario();
  std::vector<std::size_t> served_bytes(scenario.nodes.size());
  std::vector<std::size_t> local_bytes(scenario.nodes.size());
  for (const LaneSpec& lane : history.lanes()) {
    const LaneLayout layout(scenario.flows[lane.flow]);
    served_bytes[lane.pair.to] += layout.served_bytes;
    local_bytes[lane.pair.from] += layout.local_bytes;
  }
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    members_.emplace_back(context_, node, served_bytes[node], local_bytes[node]);
  }

  std::vector<std::size_t> pairs_seen(scenario.flows.size());
  for (const LaneSpec& lane : history.lanes()) {
    const std::size_t flow = lane.flow;
    const NodePair pair = lane.pair;
    std::span<const TracedTask> traced;
    if (const auto& replay = scenario.flows[flow].replay; !replay.empty()) {
      traced = replay[pairs_seen[flow]++];
    }
    const Random random = Random(seed, "flow " + scenario.flows[flow].identity)
                              .fork(history.name(pair.from) + " " + history.name(pair.to));
    lanes_.emplace_back(context_, static_cast<LaneIndex>(lanes_.size()), members_[pair.from],
                        members_[pair.to], random, traced);
  }
}

std::optional<NodeIndex> Workload::targetOf(NodeIndex node, const Request& request) const {
  const auto* buffer = static_cast<const std::byte*>(request.source);
  for (const Lane* lane : members_[node].outgoing) {
    const std::byte* begin = lane->local_memory.data();
    if (begin <= buffer && buffer < begin + lane->local_memory.size()) return lane->target.index;
  }
  return std::nullopt;
}

bool Workload::atRest() const {
  return std::ranges::all_of(lanes_, [](const Lane& lane) {
    return lane.recovered && std::ranges::all_of(lane.seats, &Seat::available);
  });
}

void Workload::audit() {
  for (Member& member : members_) member.served.audit();
  for (Lane& lane : lanes_) {
    for (Seat& seat : lane.seats) seat.local().audit();
  }
}

}  // namespace moonquake::harness
