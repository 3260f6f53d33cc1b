#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void throttle(Strike& strike) {
  const std::uint64_t bandwidth = draw(strike.random, strike.fault.values.count("bandwidth"));
  imposeRule(strike, {.effect = sim::Effect::kThrottle, .bits_per_second = bandwidth});
}

}  // namespace

Action throttleAction() {
  return {.spec = {.name = "throttle",
                   .help = "Traffic queues for a slower link.",
                   .kind = ActionKind::kCondition,
                   .scope = kNetworkScope,
                   .keys = {onlyKey(),
                            {.name = "bandwidth",
                             .type = ValueType::kBandwidth,
                             .help = "Of each NIC, and of the node's streams together, each way.",
                             .required = true}},
                   .check = checkNetworkFault,
                   .traits = {.adds_up = true}},
          .harm = silencesNetwork,
          .impose = throttle};
}

}  // namespace moonquake::harness
