#pragma once

#include <cstdint>

namespace moonquake {

/// How many forks lie between this process and the one that first called this.
std::uint32_t forkDepth();

}  // namespace moonquake
