// The keys of the scenario format, with one table for each kind of map.
#pragma once

#include <span>
#include <vector>

#include "harness/scenario/action_spec.h"
#include "harness/scenario/value.h"

namespace moonquake::harness {

std::span<const KeySpec> scenarioKeys();
std::span<const KeySpec> networkKeys();
std::span<const KeySpec> nodeKeys();
std::span<const KeySpec> deviceKeys();
std::span<const KeySpec> flowKeys();
std::span<const KeySpec> expectKeys();
/// Returns the keys of a fault that belong to no particular action.
std::span<const KeySpec> commonFaultKeys();
/// Returns the common keys that apply to `action`, followed by its own keys.
std::vector<KeySpec> faultKeys(const ActionSpec& action);

}  // namespace moonquake::harness
