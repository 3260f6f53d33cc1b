#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

std::size_t changeGids(ActiveFault& active, NodeIndex node) {
  return forEachNic(active, node, [&active](NicFaultInjector& injector, std::size_t nic) {
    injector.changeGid(nic, active.fault.values.flag("same_address"));
    return 1;
  });
}

}  // namespace

FaultAction gidChangeAction() {
  return {.spec = {.name = "gid_change",
                   .help = "The NIC's GID is replaced by a new one at another index.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.nic = true},
                   .keys = {{.name = "same_address",
                             .type = ValueType::kFlag,
                             .help = "Only the index changes."}},
                   .check = checkHasNics,
                   .traits = {.breaks_device = true}},
          .impact = rdmaDropImpact,
          .inject = changeGids};
}

}  // namespace moonquake::harness
