#include "harness/checkers/path_availability.h"

#include <algorithm>
#include <set>
#include <string>

namespace moonquake::harness {

PathAvailability::PathAvailability(const RunHistory& history) : history_(history) {
  const Scenario& scenario = history.scenario();
  settings_.reserve(scenario.nodes.size());
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    settings_.emplace_back(scenario, node);
  }
}

std::vector<TransportType> PathAvailability::transports(NodePair pair) const {
  return usableTransports(settings(pair.from), settings(pair.to));
}

TransportType PathAvailability::firstChoice(NodePair pair, TransportType hint) const {
  const std::vector<TransportType> types = transports(pair);
  if (types.empty() || std::ranges::count(types, hint) > 0) return types.empty() ? UNSPEC : hint;
  const std::string& order = settings(pair.from).transport_order;
  return std::ranges::min(types, {},
                          [&](TransportType type) { return order.find(toString(type)); });
}

std::optional<PathAvailability::TimeRange> PathAvailability::longestOutage(NodePair pair,
                                                                           TimeRange range) const {
  const std::vector<TransportType> types = transports(pair);
  std::optional<TimeRange> longest;
  for (const FaultInterval* interval : faultsOn(pair, range)) {
    const FaultImpact& impact = interval->impact;
    const auto stops = [&](TransportType type) {
      return impact.kind != FaultImpact::Kind::kDropOrDelay || (type == TCP && impact.tcp) ||
             (type == RDMA && impact.rdma && !interval->fault->nic);
    };
    if (!interval->fault->action->traits.blocks_traffic || !std::ranges::all_of(types, stops))
      continue;
    const TimeRange overlap{std::max(interval->begin, range.from),
                            std::min(interval->end, range.to)};
    if (!longest || overlap.length() > longest->length()) longest = overlap;
  }
  return longest;
}

bool PathAvailability::isCutOff(NodePair pair, TimeRange range) const {
  const auto outage = longestOutage(pair, range);
  return outage && outage->length() >= range.length();
}

bool PathAvailability::works(NodePair pair, TransportType type, TimeRange range) const {
  // Rails form a full mesh, so one rail works as long as each node has one unaffected NIC.
  std::set<int> source_nics_hit;
  std::set<int> target_nics_hit;
  for (const FaultInterval* interval : faultsOn(pair, range)) {
    if (interval->impact.control || (type == TCP && interval->impact.tcp)) return false;
    if (type == interval->impact.transport) return false;
    if (type != RDMA || !interval->impact.rdma) continue;
    if (!interval->fault->nic) return false;
    (interval->node == pair.from ? source_nics_hit : target_nics_hit).insert(*interval->fault->nic);
  }
  return type != RDMA || (std::ssize(source_nics_hit) < settings(pair.from).rdma_nics &&
                          std::ssize(target_nics_hit) < settings(pair.to).rdma_nics);
}

bool PathAvailability::causesErrors(NodePair pair, TimeRange range) const {
  return std::ranges::any_of(faultsOn(pair, range), [](const FaultInterval* interval) {
    return interval->impact.kind == FaultImpact::Kind::kError;
  });
}

std::vector<const FaultInterval*> PathAvailability::faultsOn(NodePair pair, TimeRange range) const {
  std::vector<const FaultInterval*> intervals;
  for (const FaultInterval& interval : history_.faultIntervals()) {
    if (interval.begin > range.to) break;
    if (interval.overlaps(range.from, range.to) && interval.touches(pair))
      intervals.push_back(&interval);
  }
  return intervals;
}

}  // namespace moonquake::harness
