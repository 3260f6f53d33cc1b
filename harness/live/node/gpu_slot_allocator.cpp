#include "harness/live/node/gpu_slot_allocator.h"

#include <fmt/core.h>

namespace moonquake::live {

DeviceMemory::DeviceMemory(GpuKind kind, std::function<void(const std::string&)> on_misuse) {
  if (kind == GpuKind::kReal) cuda_ = Cuda::system();
  if (kind == GpuKind::kSoft) cuda_ = soft_ = SoftCuda::create({.on_misuse = std::move(on_misuse)});
}

DeviceSlots DeviceMemory::allocate(std::size_t size) {
  DeviceSlots slots;
  slots.status = cuda_->allocate(0, size, slots.base);
  if (slots.status.ok()) slots.status = cuda_->exportIpc({0, slots.base, size}, slots.handle);
  return slots;
}

std::string DeviceMemory::leftovers() const {
  const SoftCudaCounts left = soft_ ? soft_->counts() : SoftCudaCounts{};
  if (left.mappings + left.pins + left.streams == 0) return "";
  return fmt::format("CUDA's objects were left: {} IPC mappings, {} pinned ranges and {} streams",
                     left.mappings, left.pins, left.streams);
}

}  // namespace moonquake::live
