#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void addDelay(ActiveFault& active) {
  FaultRule rule{.effect = RuleEffect::kDelay};
  rule.delay = draw(active.random, active.fault.values.duration("delay"));
  rule.jitter = draw(active.random, active.fault.values.duration("jitter"));
  installRule(active, std::move(rule));
}

FaultImpact delayImpact(const Fault& fault) {
  FaultImpact impact = networkImpact(fault);
  impact.linger_time = fault.values.duration("delay").high + fault.values.duration("jitter").high;
  return impact;
}

std::string checkDelay(const Fault& fault, const Scenario& scenario) {
  if (delayImpact(fault).linger_time == Duration(0))
    return "give a \"delay\" or a \"jitter\" above 0";
  return checkNetworkFault(fault, scenario);
}

}  // namespace

FaultAction delayAction() {
  return {.spec = {.name = "delay",
                   .help = "Traffic arrives late, and in order.",
                   .kind = ActionKind::kCondition,
                   .scope = kNetworkScope,
                   .keys = {onlyKey(),
                            {.name = "delay",
                             .type = ValueType::kDuration,
                             .default_value = "0",
                             .help = "The latency added to each packet, in each direction."},
                            {.name = "jitter",
                             .type = ValueType::kDuration,
                             .default_value = "0",
                             .help = "The maximum random latency added on top."}},
                   .check = checkDelay,
                   .traits = {.cumulative = true}},
          .impact = delayImpact,
          .activate = addDelay};
}

}  // namespace moonquake::harness
