#pragma once

#include <moonquake/status.h>

#include <cstdint>

namespace moonquake {

/// The number of forks between this process and the ancestor that first called this function.
std::uint32_t forkDepth();

/// Fails if an engine that was created at `depth` belongs to a parent process.
inline Status checkForkDepth(std::uint32_t depth) {
  if (forkDepth() == depth) return {};
  return Status::Unavailable(
      "this engine belongs to the parent process; after a fork, make a new one");
}

}  // namespace moonquake
