// Derives random streams from names. Give each consumer its own stream, so that adding or removing
// one consumer does not change what the others draw.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/util/random.h"

namespace moonquake::sim {

Random namedRandom(std::uint64_t seed, std::string_view name);

/// The new stream depends on the parent's seed and on `name`, but not on what the parent has drawn.
inline Random namedRandom(const Random& parent, std::string_view name) {
  return namedRandom(parent.seed(), name);
}

}  // namespace moonquake::sim
