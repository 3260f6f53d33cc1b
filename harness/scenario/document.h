// The engine's YAML reader, under the names by which a scenario's readers use it.
#pragma once

#include "engine/util/yaml/document.h"
#include "harness/scenario/position.h"

namespace moonquake::harness {

using yaml::Errors;
using yaml::Item;
using yaml::readText;

}  // namespace moonquake::harness
