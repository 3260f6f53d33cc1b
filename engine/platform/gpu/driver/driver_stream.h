#pragma once

#include <moonquake/internal/cuda.h>

#include <memory>

#include "engine/platform/gpu/driver/driver_api.h"

namespace moonquake::cuda {

/// The context is the thread's own now, and outlives the stream.
Status makeDriverStream(const Driver& driver, CUcontext context,
                        std::unique_ptr<CudaStream>& stream);

}  // namespace moonquake::cuda
