#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "engine/core/memory_registry.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// Implements `allocateLocalMemory` for host and GPU memory, and owns the allocations. Thread-safe.
class MemoryAllocator {
 public:
  enum class LeakScope : std::uint8_t { kGpuOnly, kAll };

  /// If `shareable_memory` is not null, host memory comes from it whenever possible, so that it can
  /// be exported to other engines on this host.
  MemoryAllocator(const EngineRuntime& runtime, const MemoryRegistry& registry,
                  intranode::ShareableMemory* shareable_memory)
      : runtime_(runtime), registry_(registry), shareable_memory_(shareable_memory) {}

  Status allocate(void** address, std::size_t size, const std::string& location);
  Status free(void* address);
  /// Leaks the allocations that are still registered. The engine calls this if it is destroyed
  /// while a device may still write to them.
  void leakRegistered(LeakScope scope);

 private:
  struct Allocation {
    std::shared_ptr<void> memory;
    std::size_t size;
    bool on_gpu;
  };

  Status allocateOnHost(std::size_t size, std::shared_ptr<void>& memory) const;
  Status allocateOnGpu(int gpu, std::size_t size, std::shared_ptr<void>& memory) const;

  const EngineRuntime& runtime_;
  const MemoryRegistry& registry_;
  intranode::ShareableMemory* const shareable_memory_;
  Mutex mutex_;
  std::map<void*, Allocation> allocations_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
