#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

void takePortsDown(Strike& strike) {
  const bool silent = strike.fault.values.flag("silent");
  breakNics(strike, [silent](Hardware& hardware, std::size_t nic, bool down) {
    hardware.setPortDown(nic, down, silent);
  });
}

}  // namespace

Action portDownAction() {
  return {.spec = {.name = "port_down",
                   .help = "The RDMA port neither sends nor receives.",
                   .kind = ActionKind::kCondition,
                   .scope = {.nic = true},
                   .keys = {{.name = "silent",
                             .type = ValueType::kFlag,
                             .help = "No event says that it went down, or that it came back."}},
                   .check = checkHasNics,
                   .traits = {.breaks_device = true, .leaves_no_trace = true}},
          .harm = silencesRdma,
          .impose = takePortsDown};
}

}  // namespace moonquake::harness
