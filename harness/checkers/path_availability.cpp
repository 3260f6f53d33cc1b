#include "harness/checkers/path_availability.h"

#include <algorithm>
#include <set>
#include <string>

namespace moonquake::harness {

Paths::Paths(const History& history) : history_(history) {
  const Scenario& scenario = history.scenario();
  tunings_.reserve(scenario.nodes.size());
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    tunings_.emplace_back(scenario, node);
  }
}

std::vector<TransportType> Paths::transports(NodePair pair) const {
  std::vector<TransportType> types;
  if (servesFile(history_.scenario(), pair.to)) {
    if (tuning(pair.from).files) types.push_back(IOURING);
    return types;
  }
  const auto shares = [this](NodeIndex node) {
    return tuning(node).shm && !history_.scenario().nodes[node].on_gpu;
  };
  if (tuning(pair.from).nvlink && tuning(pair.to).nvlink) types.push_back(NVLINK);
  if (shares(pair.from) && shares(pair.to)) types.push_back(SHM);
  if (tuning(pair.from).rdma_nics > 0 && tuning(pair.to).rdma_nics > 0) types.push_back(RDMA);
  if (tuning(pair.from).tcp && tuning(pair.to).tcp) types.push_back(TCP);
  return types;
}

TransportType Paths::firstChoice(NodePair pair, TransportType hint) const {
  const std::vector<TransportType> types = transports(pair);
  if (types.empty() || std::ranges::count(types, hint) > 0) return types.empty() ? UNSPEC : hint;
  const std::string& order = tuning(pair.from).transport_order;
  return std::ranges::min(types, {},
                          [&](TransportType type) { return order.find(toString(type)); });
}

std::optional<Paths::Period> Paths::longestOutage(NodePair pair, Period period) const {
  const std::vector<TransportType> types = transports(pair);
  std::optional<Period> longest;
  for (const Spell* spell : spellsOn(pair, period)) {
    const Harm& harm = spell->harm;
    const auto stops = [&](TransportType type) {
      return harm.kind != Harm::Kind::kSilence || (type == TCP && harm.tcp) ||
             (type == RDMA && harm.rdma && !spell->fault->nic);
    };
    if (!spell->fault->action->traits.blocks || !std::ranges::all_of(types, stops)) continue;
    const Period part{std::max(spell->begin, period.from), std::min(spell->end, period.to)};
    if (!longest || part.length() > longest->length()) longest = part;
  }
  return longest;
}

bool Paths::isCutOff(NodePair pair, Period period) const {
  const auto outage = longestOutage(pair, period);
  return outage && outage->length() >= period.length();
}

bool Paths::works(NodePair pair, TransportType type, Period period) const {
  // Rails are a full mesh, so one is left for as long as each end has one NIC.
  std::set<int> source_nics_hit;
  std::set<int> target_nics_hit;
  for (const Spell* spell : spellsOn(pair, period)) {
    if (spell->harm.control || (type == TCP && spell->harm.tcp)) return false;
    if (type == spell->harm.transport) return false;
    if (type != RDMA || !spell->harm.rdma) continue;
    if (!spell->fault->nic) return false;
    (spell->node == pair.from ? source_nics_hit : target_nics_hit).insert(*spell->fault->nic);
  }
  return type != RDMA || (std::ssize(source_nics_hit) < tuning(pair.from).rdma_nics &&
                          std::ssize(target_nics_hit) < tuning(pair.to).rdma_nics);
}

bool Paths::refuses(NodePair pair, Period period) const {
  return std::ranges::any_of(spellsOn(pair, period), [](const Spell* spell) {
    return spell->harm.kind == Harm::Kind::kRefusal;
  });
}

std::vector<const Spell*> Paths::spellsOn(NodePair pair, Period period) const {
  std::vector<const Spell*> spells;
  for (const Spell& spell : history_.spells()) {
    if (spell.begin > period.to) break;
    if (spell.overlaps(period.from, period.to) && spell.touches(pair)) spells.push_back(&spell);
  }
  return spells;
}

}  // namespace moonquake::harness
