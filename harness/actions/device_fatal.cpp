#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

void failDevices(ActiveFault& active) {
  breakNics(active, [](NicFaultInjector& injector, std::size_t nic, bool failed) {
    injector.setFailed(nic, failed);
  });
}

}  // namespace

FaultAction deviceFatalAction() {
  return {
      .spec =
          {.name = "device_fatal",
           .help =
               "The NIC and all its verbs objects fail. It can be reopened when the fault ends.",
           .kind = ActionKind::kCondition,
           .scope = {.nic = true},
           .check = checkHasNics,
           .traits = {.breaks_device = true}},
      .impact = rdmaDropImpact,
      .activate = failDevices};
}

}  // namespace moonquake::harness
