#include "engine/core/allocator.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

namespace moonquake {

Status Allocator::allocate(void** address, std::size_t size, const std::string& location) {
  if (address == nullptr) return Status::InvalidArgument("the place for the address is null");
  if (size == 0) return Status::InvalidArgument("cannot allocate zero bytes");
  if (location != "*" && location != "cpu" && !location.starts_with("cpu:")) {
    return Status::NotImplemented(
        fmt::format("cannot allocate at \"{}\"; this release has only host memory", location));
  }
  std::shared_ptr<void> memory = backings_ != nullptr ? backings_->allocate(size) : nullptr;
  if (!memory) {
    void* plain = nullptr;
    if (const int error = posix_memalign(&plain, sysconf(_SC_PAGESIZE), size); error != 0) {
      return Status::Unavailable(
          fmt::format("cannot allocate {} bytes: {}", size, errorText(error)));
    }
    memory.reset(plain, [](void* block) { std::free(block); });
  }
  *address = memory.get();
  const Lock lock(mutex_);
  blocks_.emplace(*address, Block{std::move(memory), size});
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

}  // namespace moonquake
