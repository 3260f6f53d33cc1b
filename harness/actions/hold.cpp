#include "harness/actions/fault_hook.h"
#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

struct HoldCompletions : VerbsHook {
  using VerbsHook::VerbsHook;

  bool holdCompletion(const VerbsSite& site) override { return hits(site); }
};

void hold(Strike& strike) {
  if (!holdsCompletions(strike.fault)) return imposeRule(strike, {.effect = sim::Effect::kHold});
  hookVerbs<HoldCompletions>(strike);
  strike.onUndo([&strike] {
    for (const NodeIndex node : strike.nodes) strike.cluster.releaseCompletions(node);
  });
}

KeySpec onlyOrCompletions() {
  KeySpec key = onlyKey();
  key.words.emplace_back("completions");
  key.help = "One kind of traffic, or the node's RDMA completions; without it, all traffic.";
  return key;
}

}  // namespace

Action holdAction() {
  return {
      .spec = {.name = "hold",
               .help =
                   "Traffic is kept, and delivered late when it ends, even if its sender has died.",
               .kind = ActionKind::kCondition,
               .scope = kNetworkScope,
               .keys = {onlyOrCompletions()},
               .check = checkNetworkFault,
               .traits = {.blocks = true}},
      .harm = silencesNetwork,
      .impose = hold};
}

}  // namespace moonquake::harness
