#include "harness/actions/network_faults.h"

#include "harness/actions/keywords.h"

namespace moonquake::harness {
namespace {

using sim::Traffic;

constexpr auto kTraffic = std::to_array<Word<Traffic>>(
    {{"rdma", Traffic::kRdma}, {"tcp", Traffic::kTcp}, {"control", Traffic::kControl}});

std::optional<Traffic> onlyTraffic(const Fault& fault) {
  if (!fault.values.has("only")) return fault.nic ? std::optional(Traffic::kRdma) : std::nullopt;
  const std::string& only = fault.values.word("only");
  return only == "completions" ? Traffic::kRdma : valueOf(kTraffic, only);
}

}  // namespace

KeySpec onlyKey() {
  return {.name = "only",
          .type = ValueType::kWord,
          .help = "One kind of traffic; without it, all.",
          .words = textsOf(kTraffic)};
}

KeySpec onlyStreamsKey() {
  KeySpec key = onlyKey();
  std::erase(key.words, "rdma");
  key.help = "One kind of stream; without it, both.";
  return key;
}

std::string checkNetworkFault(const Fault& fault, const Scenario& /*scenario*/) {
  if (fault.skip.high > 0) return "the network does not count its packets; remove \"skip\"";
  if (!fault.nic || onlyTraffic(fault) == Traffic::kRdma) return "";
  return "streams use no RDMA NIC, so this would touch nothing; remove \"nic\" or \"only\"";
}

Harm silencesNetwork(const Fault& fault) {
  const auto touches = [only = onlyTraffic(fault)](Traffic kind) { return !only || only == kind; };
  return {Harm::Kind::kSilence, touches(Traffic::kRdma), touches(Traffic::kTcp),
          touches(Traffic::kControl)};
}

sim::Rule placeRule(const Strike& strike, sim::Rule rule) {
  const Fault& fault = strike.fault;
  rule.nodes.assign(strike.nodes.begin(), strike.nodes.end());
  rule.peers.assign(fault.peers.begin(), fault.peers.end());
  rule.nic = fault.nic;
  rule.one_way = fault.one_way;
  rule.only = onlyTraffic(fault);
  rule.random = strike.random.fork("rule");
  return rule;
}

void imposeRule(Strike& strike, sim::Rule rule) {
  const sim::RuleId id = strike.cluster.addRule(placeRule(strike, std::move(rule)));
  strike.onUndo([&strike, id] { strike.countHits(strike.cluster.removeRule(id)); });
}

}  // namespace moonquake::harness
