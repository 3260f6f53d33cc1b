#include "harness/live/node/gpu_slot_allocator.h"

#include <fmt/core.h>

namespace moonquake::live {

GpuSlotAllocator::GpuSlotAllocator(GpuKind kind,
                                   std::function<void(const std::string&)> on_misuse) {
  if (kind == GpuKind::kReal) cuda_ = Cuda::system();
  if (kind == GpuKind::kSoft) cuda_ = soft_ = SoftCuda::create({.on_misuse = std::move(on_misuse)});
}

GpuSlotAllocation GpuSlotAllocator::allocate(std::size_t size) {
  GpuSlotAllocation allocation;
  allocation.status = cuda_->allocate(0, size, allocation.base);
  if (allocation.status.ok())
    allocation.status = cuda_->exportIpc({0, allocation.base, size}, allocation.handle);
  return allocation;
}

std::string GpuSlotAllocator::describeLeaks() const {
  const SoftCudaCounts leaked = soft_ ? soft_->counts() : SoftCudaCounts{};
  if (leaked.mappings + leaked.pins + leaked.streams == 0) return "";
  return fmt::format("CUDA's objects were left: {} IPC mappings, {} pinned ranges and {} streams",
                     leaked.mappings, leaked.pins, leaked.streams);
}

}  // namespace moonquake::live
