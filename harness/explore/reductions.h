// The ways in which a scenario can be made smaller by one step.
#pragma once

#include <vector>

#include "harness/explore/yaml_tree.h"

namespace moonquake::explore {

/// The boldest first. Each is strictly smaller, so cutting ends; many are not valid scenarios. With
/// `may_widen`, some drop a key that narrows a fault, which makes it shorter to write and harsher.
std::vector<Draft> cutsOf(const Draft& scenario, bool may_widen = true);

}  // namespace moonquake::explore
