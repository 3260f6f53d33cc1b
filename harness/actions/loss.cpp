#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void addLoss(ActiveFault& active) {
  const Fault& fault = active.fault;
  const bool drops_all = fault.chance == 1 && !fault.limit;
  installRule(active, {.effect = drops_all ? sim::RuleEffect::kPartition : sim::RuleEffect::kLoss,
                       .chance = fault.chance,
                       .max_lost = active.hitsLeft()});
}

FaultImpact lossImpact(const Fault& fault) {
  FaultImpact impact = networkImpact(fault);
  impact.linger_time = sim::kMaxRetransmitDelay;
  return impact;
}

}  // namespace

FaultAction lossAction() {
  return {
      .spec = {.name = "loss",
               .help = "Packets vanish by chance. A stream's are sent again after 1 ms, doubling.",
               .kind = ActionKind::kOperations,
               .scope = kNetworkScope,
               .keys = {onlyKey()},
               .check = checkNetworkFault},
      .impact = lossImpact,
      .activate = addLoss};
}

}  // namespace moonquake::harness
