#pragma once

#include "engine/util/yaml/position.h"

namespace moonquake::harness {

/// Outside the file, the column numbers the override that gave the value.
using yaml::Position;

}  // namespace moonquake::harness
