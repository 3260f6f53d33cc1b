#include "harness/actions/network_faults.h"

#include "harness/actions/keywords.h"
#include "harness/sim/named_random.h"

namespace moonquake::harness {
namespace {

using sim::TrafficKind;

constexpr auto kTrafficKinds = std::to_array<Keyword<TrafficKind>>(
    {{"rdma", TrafficKind::kRdma}, {"tcp", TrafficKind::kTcp}, {"control", TrafficKind::kControl}});

std::optional<TrafficKind> onlyTraffic(const Fault& fault) {
  if (!fault.values.has("only"))
    return fault.nic ? std::optional(TrafficKind::kRdma) : std::nullopt;
  const std::string& only = fault.values.word("only");
  return only == "completions" ? TrafficKind::kRdma : keywordValue(kTrafficKinds, only);
}

}  // namespace

KeySpec onlyKey() {
  return {.name = "only",
          .type = ValueType::kWord,
          .help = "Limits the fault to one kind of traffic.",
          .words = keywordNames(kTrafficKinds)};
}

KeySpec onlyStreamsKey() {
  KeySpec key = onlyKey();
  std::erase(key.words, "rdma");
  key.help = "Limits the fault to one kind of stream.";
  return key;
}

std::string checkNetworkFault(const Fault& fault, const Scenario& /*scenario*/) {
  if (fault.skip.high > 0) return "the network does not count its packets; remove \"skip\"";
  if (!fault.nic || onlyTraffic(fault) == TrafficKind::kRdma) return "";
  return "streams use no RDMA NIC, so this would touch nothing; remove \"nic\" or \"only\"";
}

FaultImpact networkImpact(const Fault& fault) {
  const auto affects = [only = onlyTraffic(fault)](TrafficKind kind) {
    return !only || only == kind;
  };
  return {FaultImpact::Kind::kDropOrDelay, affects(TrafficKind::kRdma), affects(TrafficKind::kTcp),
          affects(TrafficKind::kControl)};
}

sim::FaultRule scopeRule(const ActiveFault& active, sim::FaultRule rule) {
  const Fault& fault = active.fault;
  rule.nodes.assign(active.nodes.begin(), active.nodes.end());
  rule.peers.assign(fault.peers.begin(), fault.peers.end());
  rule.nic = fault.nic;
  rule.one_way = fault.one_way;
  rule.only = onlyTraffic(fault);
  rule.random = sim::namedRandom(active.random, "rule");
  return rule;
}

void installRule(ActiveFault& active, sim::FaultRule rule) {
  const sim::RuleId id = active.cluster.addRule(scopeRule(active, std::move(rule)));
  active.onUndo([&active, id] { active.countHits(active.cluster.removeRule(id)); });
}

}  // namespace moonquake::harness
