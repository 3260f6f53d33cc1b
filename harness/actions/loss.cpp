#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void lose(Strike& strike) {
  const Fault& fault = strike.fault;
  const bool total = fault.chance == 1 && !fault.limit;
  imposeRule(strike, {.effect = total ? sim::Effect::kPartition : sim::Effect::kLoss,
                      .chance = fault.chance,
                      .most_lost = strike.hitsLeft()});
}

Harm losesPackets(const Fault& fault) {
  Harm harm = silencesNetwork(fault);
  harm.lingers = sim::kLongestResend;
  return harm;
}

}  // namespace

Action lossAction() {
  return {
      .spec = {.name = "loss",
               .help = "Packets vanish by chance. A stream's are sent again after 1 ms, doubling.",
               .kind = ActionKind::kOperations,
               .scope = kNetworkScope,
               .keys = {onlyKey()},
               .check = checkNetworkFault},
      .harm = losesPackets,
      .impose = lose};
}

}  // namespace moonquake::harness
