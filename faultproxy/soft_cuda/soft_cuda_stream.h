#pragma once

#include <moonquake/internal/cuda.h>

#include <functional>
#include <memory>

namespace moonquake::soft {

/// Checks a batch as it is started, and gives the work that makes it.
using BatchPlanner = std::function<Status(std::span<const CudaCopy>, std::function<Status()>&)>;

/// Its own thread does the work, in order.
std::unique_ptr<CudaStream> makeSoftStream(BatchPlanner plan);

}  // namespace moonquake::soft
