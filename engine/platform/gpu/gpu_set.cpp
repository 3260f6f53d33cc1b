#include "engine/platform/gpu/gpu_set.h"

#include <fmt/core.h>

namespace moonquake {

Status Gpus::recognise(std::uint64_t base, std::uint64_t length, int& gpu) {
  const std::uint64_t last = base + length - 1;
  const std::optional<Cuda::Allocation> allocation = cuda_->find(base);
  gpu = allocation ? allocation->device : -1;
  if (!allocation) {
    if (!cuda_->find(last)) return {};
    return Status::InvalidArgument("it starts outside a GPU's memory and ends inside");
  }
  // CUDA refuses a copy that runs from one allocation into the next.
  if (const std::uint64_t end = allocation->base + allocation->length; last >= end) {
    return Status::InvalidArgument(
        fmt::format("only its first {} bytes lie in one allocation on cuda:{}", end - base, gpu));
  }
  // Memory that is mapped by hand lacks this setting, and is no worse for the attempt.
  cuda_->syncCopiesTo(*allocation);
  return open(gpu).withContext(fmt::format("cuda:{}", gpu));
}

Status Gpus::open(int gpu) {
  const Lock opening(open_mutex_);
  if (const Lock lock(mutex_); open_.contains(gpu)) return {};
  std::unique_ptr<Gpu> opened;
  if (Status status = Gpu::open(*cuda_, env_, gpu, opened); !status.ok()) return status;
  const Lock lock(mutex_);
  open_.emplace(gpu, std::move(opened));
  return {};
}

Gpu& Gpus::at(int gpu) {
  const Lock lock(mutex_);
  return *open_.at(gpu);
}

Status Gpus::flush(const std::set<int>& gpus) {
  for (const int gpu : gpus) {
    if (const Lock lock(mutex_); !open_.contains(gpu)) {
      return Status::NotFound(fmt::format("no memory of cuda:{} has been registered", gpu));
    }
    if (Status status = cuda_->flushNicWrites(gpu); !status.ok()) return status;
  }
  return {};
}

std::optional<int> Gpus::any() {
  const Lock lock(mutex_);
  return open_.empty() ? std::nullopt : std::optional(open_.begin()->first);
}

}  // namespace moonquake
