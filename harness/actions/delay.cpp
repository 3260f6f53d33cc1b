#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void delay(Strike& strike) {
  sim::Rule rule{.effect = sim::Effect::kDelay};
  rule.delay = draw(strike.random, strike.fault.values.duration("delay"));
  rule.jitter = draw(strike.random, strike.fault.values.duration("jitter"));
  imposeRule(strike, std::move(rule));
}

Harm slowsNetwork(const Fault& fault) {
  Harm harm = silencesNetwork(fault);
  harm.lingers = fault.values.duration("delay").high + fault.values.duration("jitter").high;
  return harm;
}

std::string checkDelay(const Fault& fault, const Scenario& scenario) {
  if (slowsNetwork(fault).lingers == Duration(0)) return "give a \"delay\" or a \"jitter\" above 0";
  return checkNetworkFault(fault, scenario);
}

}  // namespace

Action delayAction() {
  return {.spec = {.name = "delay",
                   .help = "Traffic arrives late, and in order.",
                   .kind = ActionKind::kCondition,
                   .scope = kNetworkScope,
                   .keys = {onlyKey(),
                            {.name = "delay",
                             .type = ValueType::kDuration,
                             .default_value = "0",
                             .help = "Added to each packet, each way."},
                            {.name = "jitter",
                             .type = ValueType::kDuration,
                             .default_value = "0",
                             .help = "Each packet takes up to this much more."}},
                   .check = checkDelay,
                   .traits = {.adds_up = true}},
          .harm = slowsNetwork,
          .impose = delay};
}

}  // namespace moonquake::harness
