#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

std::size_t changeGids(Strike& strike, NodeIndex node) {
  return forEachNic(strike, node, [&strike](Hardware& hardware, std::size_t nic) {
    hardware.changeGid(nic, strike.fault.values.flag("same_address"));
    return 1;
  });
}

}  // namespace

Action gidChangeAction() {
  return {.spec = {.name = "gid_change",
                   .help = "The NIC loses its address, and gets another at another GID index.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.nic = true},
                   .keys = {{.name = "same_address",
                             .type = ValueType::kFlag,
                             .help = "Only the index changes."}},
                   .check = checkHasNics,
                   .traits = {.breaks_device = true}},
          .harm = silencesRdma,
          .act = changeGids};
}

}  // namespace moonquake::harness
