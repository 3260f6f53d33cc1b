// Which tasks may travel as one request, with `merge_requests`.
#pragma once

#include <cstddef>
#include <span>

#include "engine/core/task.h"

namespace moonquake {

/// How many of the first tasks continue one another at both ends: at least 1. All are ready for the
/// same transport.
std::size_t mergeableRun(std::span<Task* const> tasks);

}  // namespace moonquake
