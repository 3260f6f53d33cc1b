#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

std::size_t overrun(Strike& strike, NodeIndex node) {
  return forEachNic(strike, node,
                    [](Hardware& hardware, std::size_t nic) { return hardware.overrunCqs(nic); });
}

}  // namespace

Action cqOverrunAction() {
  return {.spec = {.name = "cq_overrun",
                   .help = "The NIC's completion queues overrun, and take their QPs with them.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.nic = true},
                   .check = checkHasNics,
                   .traits = {.breaks_device = true}},
          .harm = silencesRdma,
          .act = overrun};
}

}  // namespace moonquake::harness
