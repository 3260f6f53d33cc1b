// Allocates the GPU memory that holds a node's slots, for one incarnation.
#pragma once

#include <moonquake/internal/cuda.h>
#include <moonquake/internal/soft_cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>

#include "harness/live/protocol/node_config.h"

namespace moonquake::live {

struct GpuSlotAllocation {
  Status status;
  std::uint64_t base = 0;
  Cuda::IpcHandle handle{};

  auto fields() { return std::tie(status, base, handle); }
};

class GpuSlotAllocator {
 public:
  GpuSlotAllocator(GpuKind kind, std::function<void(const std::string&)> on_misuse);

  /// The CUDA implementation for the engine. If it is null, the engine finds its own.
  std::shared_ptr<Cuda> cuda() const { return cuda_; }
  /// Call it only once. The GpuSlotProcess maps the allocation, so it is freed only when the
  /// process exits.
  GpuSlotAllocation allocate(std::size_t size);
  /// Describes the objects that the engine has leaked on the software CUDA implementation, or
  /// returns "".
  std::string describeLeaks() const;

 private:
  std::shared_ptr<SoftCuda> soft_;
  std::shared_ptr<Cuda> cuda_;
};

}  // namespace moonquake::live
