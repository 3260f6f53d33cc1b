#pragma once

#include <moonquake/internal/cuda.h>

#include <functional>
#include <memory>

namespace moonquake::soft {

/// Validates a batch of copies when it is submitted, and produces the closure that runs them.
using CopyPreparer = std::function<Status(std::span<const CudaCopy>, std::function<Status()>&)>;

/// The stream runs its batches in order, on a thread of its own.
std::unique_ptr<CudaStream> makeSoftCudaStream(CopyPreparer prepare);

}  // namespace moonquake::soft
