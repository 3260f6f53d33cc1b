// Whether the workload had traffic that a fault could bear on. Without any, the fault tested
// nothing.
#pragma once

#include "harness/checkers/path_availability.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {

/// For the lanes of the spell's node, which is `member`, from the spell's beginning until now.
bool isExposed(const Member& member, const Spell& spell, const Paths& paths);

}  // namespace moonquake::harness
