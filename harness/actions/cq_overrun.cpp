#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

std::size_t overrunCompletionQueues(ActiveFault& active, NodeIndex node) {
  return forEachNic(active, node, [](NicFaultInjector& injector, std::size_t nic) {
    return injector.overrunCqs(nic);
  });
}

}  // namespace

FaultAction cqOverrunAction() {
  return {.spec = {.name = "cq_overrun",
                   .help = "The NIC's CQs overrun, and their QPs fail.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.nic = true},
                   .check = checkHasNics,
                   .traits = {.breaks_device = true}},
          .impact = rdmaDropImpact,
          .inject = overrunCompletionQueues};
}

}  // namespace moonquake::harness
