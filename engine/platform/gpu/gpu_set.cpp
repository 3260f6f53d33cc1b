#include "engine/platform/gpu/gpu_set.h"

#include <fmt/core.h>

namespace moonquake {

Status GpuSet::openForRange(std::uint64_t base, std::uint64_t length, int& gpu) {
  const std::uint64_t last = base + length - 1;
  const std::optional<Cuda::Allocation> allocation = cuda_->find(base);
  gpu = allocation ? allocation->device : -1;
  if (!allocation) {
    if (!cuda_->find(last)) return {};
    return Status::InvalidArgument("it starts outside a GPU's memory and ends inside");
  }
  // CUDA rejects a copy that runs from one allocation into the next.
  if (const std::uint64_t end = allocation->base + allocation->length; last >= end) {
    return Status::InvalidArgument(
        fmt::format("only its first {} bytes lie in one allocation on cuda:{}", end - base, gpu));
  }
  // The result is ignored: memory that the program mapped itself does not support this attribute,
  // and is unaffected by the call.
  cuda_->syncCopiesTo(*allocation);
  return open(gpu).withContext(fmt::format("cuda:{}", gpu));
}

Status GpuSet::open(int gpu) {
  const MutexLock open_lock(open_mutex_);
  if (const MutexLock lock(mutex_); devices_.contains(gpu)) return {};
  std::unique_ptr<GpuDevice> opened;
  if (Status status = GpuDevice::open(*cuda_, env_, gpu, opened); !status.ok()) return status;
  const MutexLock lock(mutex_);
  devices_.emplace(gpu, std::move(opened));
  return {};
}

GpuDevice& GpuSet::at(int gpu) {
  const MutexLock lock(mutex_);
  return *devices_.at(gpu);
}

Status GpuSet::flushNicWrites(const std::set<int>& gpus) {
  for (const int gpu : gpus) {
    if (const MutexLock lock(mutex_); !devices_.contains(gpu)) {
      return Status::NotFound(fmt::format("no memory of cuda:{} has been registered", gpu));
    }
    if (Status status = cuda_->flushNicWrites(gpu); !status.ok()) return status;
  }
  return {};
}

std::optional<int> GpuSet::firstOpen() {
  const MutexLock lock(mutex_);
  return devices_.empty() ? std::nullopt : std::optional(devices_.begin()->first);
}

}  // namespace moonquake
