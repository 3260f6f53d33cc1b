#pragma once

#include "engine/util/yaml/error_list.h"

namespace moonquake::harness {

/// For a value that comes from an override, the line is 0 and the column is the override's number.
using yaml::Position;

}  // namespace moonquake::harness
