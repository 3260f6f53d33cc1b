#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void addThrottle(ActiveFault& active) {
  const std::uint64_t bandwidth = draw(active.random, active.fault.values.count("bandwidth"));
  installRule(active, {.effect = RuleEffect::kThrottle, .bits_per_second = bandwidth});
}

}  // namespace

FaultAction throttleAction() {
  return {.spec = {.name = "throttle",
                   .help = "The link's bandwidth is limited, and traffic queues behind it.",
                   .kind = ActionKind::kCondition,
                   .scope = kNetworkScope,
                   .keys = {onlyKey(),
                            {.name = "bandwidth",
                             .type = ValueType::kBandwidth,
                             .help = "The limit in each direction, for each NIC and for all of the "
                                     "node's streams together.",
                             .required = true}},
                   .check = checkNetworkFault,
                   .traits = {.cumulative = true}},
          .impact = networkImpact,
          .activate = addThrottle};
}

}  // namespace moonquake::harness
