#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void partition(Strike& strike) { imposeRule(strike, {.effect = sim::Effect::kPartition}); }

}  // namespace

Action partitionAction() {
  return {.spec = {.name = "partition",
                   .help = "RDMA packets vanish; streams stall, and resume when it ends.",
                   .kind = ActionKind::kCondition,
                   .scope = kNetworkScope,
                   .keys = {onlyKey()},
                   .check = checkNetworkFault,
                   .traits = {.blocks = true}},
          .harm = silencesNetwork,
          .impose = partition};
}

}  // namespace moonquake::harness
