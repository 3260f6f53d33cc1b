// Helpers for the actions that inject network faults.
#pragma once

#include "harness/actions/action.h"

#include <string>

namespace moonquake::harness {

inline constexpr ActionScope kNetworkScope{.nic = true, .peer = true, .one_way = true};

/// Declares the key `only`, which selects one of the three kinds of traffic.
KeySpec onlyKey();
/// Declares `only` without "rdma", for an action that affects only streams.
KeySpec onlyStreamsKey();
/// Rejects `skip`, and rejects `nic` together with stream traffic, since streams use no RDMA NIC.
std::string checkNetworkFault(const Fault& fault, const Scenario& scenario);
FaultImpact networkImpact(const Fault& fault);

/// Fills in the nodes, peers, NIC, direction and kind of traffic that the rule matches.
FaultRule scopeRule(const ActiveFault& active, FaultRule rule);
/// Scopes the rule to the fault, and keeps it installed until the fault is undone.
void installRule(ActiveFault& active, FaultRule rule);

inline bool holdsCompletions(const Fault& fault) {
  return fault.values.has("only") && fault.values.word("only") == "completions";
}

}  // namespace moonquake::harness
