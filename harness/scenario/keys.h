// The keys of the scenario format: a table for each kind of map.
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
/// Those that are not an action's own.
std::span<const KeySpec> commonFaultKeys();
/// The common keys that apply to `action`, then its own.
std::vector<KeySpec> faultKeys(const ActionSpec& action);

}  // namespace moonquake::harness
