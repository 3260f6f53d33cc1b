#include "engine/core/memory_allocator.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"
#include "engine/platform/topology/topology.h"
#include "engine/util/leak.h"
#include "engine/util/text/errno_text.h"

namespace moonquake {

Status Allocator::allocate(void** address, std::size_t size, const std::string& location) {
  if (address == nullptr) return Status::InvalidArgument("the place for the address is null");
  if (size == 0) return Status::InvalidArgument("cannot allocate zero bytes");
  const int gpu = gpuOf(location);
  const int node = numaNodeOf(location);
  if (gpu < 0 && node < 0 && location != kAnyLocation && location != "cpu") {
    return Status::InvalidArgument(
        fmt::format(R"(cannot allocate at "{}"; give "*", "cpu:N" or "cuda:N")", location));
  }
  std::shared_ptr<void> memory;
  const Status status = gpu < 0 ? allocateOnHost(size, memory) : allocateOnGpu(gpu, size, memory);
  if (!status.ok())
    return status.withContext(
        fmt::format("cannot allocate {} bytes{}", size, gpu < 0 ? "" : " on " + location));
  if (node >= 0) runtime_.topology.prefer(node, memory.get(), size);
  *address = memory.get();
  const Lock lock(mutex_);
  blocks_.emplace(*address, Block{std::move(memory), size, gpu >= 0});
  return {};
}

Status Allocator::allocateOnHost(std::size_t size, std::shared_ptr<void>& memory) const {
  if (backings_ != nullptr) memory = backings_->allocate(size);
  if (memory) return {};
  void* plain = nullptr;
  if (const int error = posix_memalign(&plain, sysconf(_SC_PAGESIZE), size); error != 0) {
    return Status::Unavailable(errorText(error));
  }
  memory.reset(plain, [](void* block) { std::free(block); });
  return {};
}

Status Allocator::allocateOnGpu(int gpu, std::size_t size, std::shared_ptr<void>& memory) const {
  const std::shared_ptr<Cuda>& cuda = runtime_.gpus.cuda();
  std::uint64_t base = 0;
  if (Status status = cuda->allocate(gpu, size, base); !status.ok()) return status;
  memory.reset(reinterpret_cast<void*>(base), [cuda, gpu, base](void*) { cuda->free(gpu, base); });
  return {};
}

Status Allocator::free(void* address) {
  const Lock lock(mutex_);
  const auto block = blocks_.find(address);
  if (block == blocks_.end()) {
    return Status::NotFound(fmt::format("{} was not allocated by allocateLocalMemory", address));
  }
  if (registry_.overlaps(rangeOf(address, block->second.size))) {
    return Status::InvalidArgument(
        fmt::format("{} is still registered; unregister it first", address));
  }
  blocks_.erase(block);
  return {};
}

void Allocator::leakRegistered(Where where) {
  const Lock lock(mutex_);
  for (const auto& [address, block] : blocks_) {
    if (where == Where::kOnGpus && !block.on_gpu) continue;
    if (registry_.overlaps(rangeOf(address, block.size))) leak(block.memory);
  }
}

}  // namespace moonquake
