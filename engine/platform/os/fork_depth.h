#pragma once

#include <moonquake/status.h>

#include <cstdint>

namespace moonquake {

/// How many forks lie between this process and the one that first called this.
std::uint32_t forkDepth();

/// Whether an engine that was made at `depth` may be used here.
inline Status checkForkDepth(std::uint32_t depth) {
  if (forkDepth() == depth) return {};
  return Status::Unavailable(
      "this engine belongs to the parent process; after a fork, make a new one");
}

}  // namespace moonquake
