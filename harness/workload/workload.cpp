#include "harness/workload/workload.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "harness/sim/named_random.h"

namespace moonquake::harness {

Workload::Workload(RunHistory& history, SlotMemory& memory, std::uint64_t seed,
                   std::size_t max_bytes_in_use, std::function<void(TimePoint, Closure)> schedule)
    : context_{history, memory,
               DataPattern(sim::namedRandom(seed, "pattern").next(),
                           std::max(history.flowPairs().size(), history.scenario().nodes.size())),
               max_bytes_in_use} {
  context_.schedule = std::move(schedule);
  const Scenario& scenario = history.scenario();
  std::vector<std::size_t> served_bytes(scenario.nodes.size());
  std::vector<std::size_t> local_bytes(scenario.nodes.size());
  for (const FlowPairSpec& flow_pair : history.flowPairs()) {
    const SlotLayout layout(scenario.flows[flow_pair.flow]);
    served_bytes[flow_pair.pair.to] += layout.served_bytes;
    local_bytes[flow_pair.pair.from] += layout.local_bytes;
  }
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    nodes_.emplace_back(context_, node, served_bytes[node], local_bytes[node]);
  }

  std::vector<std::size_t> pairs_seen(scenario.flows.size());
  for (const FlowPairSpec& flow_pair : history.flowPairs()) {
    const std::size_t flow = flow_pair.flow;
    const NodePair pair = flow_pair.pair;
    std::span<const TracedTask> traced;
    if (const auto& replay = scenario.flows[flow].replay; !replay.empty()) {
      traced = replay[pairs_seen[flow]++];
    }
    const Random random =
        sim::namedRandom(sim::namedRandom(seed, "flow " + scenario.flows[flow].identity),
                         history.name(pair.from) + " " + history.name(pair.to));
    flow_pairs_.emplace_back(context_, static_cast<FlowPairIndex>(flow_pairs_.size()),
                             nodes_[pair.from], nodes_[pair.to], random, traced);
  }
}

std::optional<NodeIndex> Workload::targetOf(NodeIndex node, const Request& request) const {
  const auto* buffer = static_cast<const std::byte*>(request.source);
  for (const FlowPair* flow_pair : nodes_[node].outgoing) {
    const std::byte* begin = flow_pair->local_memory.data();
    if (begin <= buffer && buffer < begin + flow_pair->local_memory.size())
      return flow_pair->target.index;
  }
  return std::nullopt;
}

bool Workload::isQuiescent() const {
  return std::ranges::all_of(flow_pairs_, [](const FlowPair& flow_pair) {
    return flow_pair.recovered &&
           std::ranges::all_of(flow_pair.batch_buffers, &BatchBuffers::available);
  });
}

void Workload::verify() {
  for (WorkloadNode& node : nodes_) node.served_region.verify();
  for (FlowPair& flow_pair : flow_pairs_) {
    for (BatchBuffers& buffers : flow_pair.batch_buffers) buffers.local().verify();
  }
}

}  // namespace moonquake::harness
