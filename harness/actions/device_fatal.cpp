#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

void failDevices(Strike& strike) {
  breakNics(strike, [](Hardware& hardware, std::size_t nic, bool failed) {
    hardware.setFailed(nic, failed);
  });
}

}  // namespace

Action deviceFatalAction() {
  return {.spec = {.name = "device_fatal",
                   .help = "The NIC fails, with all that was made on it, and can be opened again "
                           "when this ends.",
                   .kind = ActionKind::kCondition,
                   .scope = {.nic = true},
                   .check = checkHasNics,
                   .traits = {.breaks_device = true}},
          .harm = silencesRdma,
          .impose = failDevices};
}

}  // namespace moonquake::harness
