// What the faults on the network share.
#pragma once

#include "harness/actions/action.h"

#include <string>

namespace moonquake::harness {

inline constexpr ActionScope kNetworkScope{.nic = true, .peer = true, .one_way = true};

/// The key `only`, with its three kinds of traffic.
KeySpec onlyKey();
/// The same, for an action on streams.
KeySpec onlyStreamsKey();
/// Refuses a `nic` on streams, which use none.
std::string checkNetworkFault(const Fault& fault, const Scenario& scenario);
Harm silencesNetwork(const Fault& fault);

/// Fills in where the rule applies.
sim::Rule placeRule(const Strike& strike, sim::Rule rule);
/// Places the rule, and keeps it in force until the strike is undone.
void imposeRule(Strike& strike, sim::Rule rule);

inline bool holdsCompletions(const Fault& fault) {
  return fault.values.has("only") && fault.values.word("only") == "completions";
}

}  // namespace moonquake::harness
