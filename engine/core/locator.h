#pragma once

#include <string>

#include "engine/control/engine_runtime.h"
#include "engine/util/address_range.h"

namespace moonquake {

/// Puts the truth in place of "*", and of whatever a GPU's memory was called. So from here on,
/// "cuda:N" means just that. It leaves a range that cannot be registered for the registry to
/// refuse.
Status locateMemory(const Runtime& runtime, const Range& range, std::string& location);

}  // namespace moonquake
