#include "harness/actions/network_faults.h"

#include "harness/actions/keywords.h"
#include "harness/sim/named_random.h"

namespace moonquake::harness {
namespace {

constexpr auto kTrafficKinds = std::to_array<Keyword<TrafficKind>>(
    {{"rdma", TrafficKind::kRdma}, {"tcp", TrafficKind::kTcp}, {"control", TrafficKind::kControl}});

TrafficKinds onlyTraffic(const Fault& fault) {
  if (!fault.values.has("only")) return fault.nic ? TrafficKind::kRdma : TrafficKinds();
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
  const TrafficKinds only = onlyTraffic(fault);
  return {FaultImpact::Kind::kDropOrDelay, only.contains(TrafficKind::kRdma),
          only.contains(TrafficKind::kTcp), only.contains(TrafficKind::kControl)};
}

FaultRule scopeRule(const ActiveFault& active, FaultRule rule) {
  const Fault& fault = active.fault;
  for (const NodeIndex node : active.nodes) {
    rule.nodes.insert({node, fault.nic.value_or(NetworkEnd::kNoNic)});
  }
  for (const NodeIndex peer : fault.peers) rule.peers.insert({peer});
  if (fault.one_way) rule.direction = RuleDirection::kSent;
  rule.only = onlyTraffic(fault);
  rule.random = sim::namedRandom(active.random, "rule");
  return rule;
}

void installRule(ActiveFault& active, FaultRule rule) {
  const RuleId id = active.cluster.addRule(scopeRule(active, std::move(rule)));
  active.onUndo([&active, id] { active.countHits(active.cluster.removeRule(id)); });
}

}  // namespace moonquake::harness
