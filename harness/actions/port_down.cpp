#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

void takePortsDown(ActiveFault& active) {
  const bool silent = active.fault.values.flag("silent");
  breakNics(active, [silent](NicFaultInjector& injector, std::size_t nic, bool down) {
    injector.setPortDown(nic, down, silent);
  });
}

}  // namespace

FaultAction portDownAction() {
  return {
      .spec = {.name = "port_down",
               .help = "The RDMA port neither sends nor receives.",
               .kind = ActionKind::kCondition,
               .scope = {.nic = true},
               .keys = {{.name = "silent",
                         .type = ValueType::kFlag,
                         .help = "No async event reports that the port went down or came back."}},
               .check = checkHasNics,
               .traits = {.breaks_device = true, .no_aftereffects = true}},
      .impact = rdmaDropImpact,
      .activate = takePortsDown};
}

}  // namespace moonquake::harness
