#include "harness/actions/network_faults.h"

namespace moonquake::harness {
namespace {

void addPartition(ActiveFault& active) { installRule(active, {.effect = RuleEffect::kPartition}); }

}  // namespace

FaultAction partitionAction() {
  return {
      .spec = {.name = "partition",
               .help = "RDMA packets are dropped. Streams stall, and resume when the fault ends.",
               .kind = ActionKind::kCondition,
               .scope = kNetworkScope,
               .keys = {onlyKey()},
               .check = checkNetworkFault,
               .traits = {.blocks_traffic = true}},
      .impact = networkImpact,
      .activate = addPartition};
}

}  // namespace moonquake::harness
