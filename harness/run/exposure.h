// Whether the workload had traffic that a fault could bear on. Without any, the fault tested
// nothing.
#pragma once

#include "harness/checkers/paths.h"
#include "harness/workload/lane.h"

namespace moonquake::harness {

/// For the lanes of the spell's node, which is `member`, from the spell's beginning until now.
bool isExposed(const Member& member, const Spell& spell, const Paths& paths);

}  // namespace moonquake::harness
