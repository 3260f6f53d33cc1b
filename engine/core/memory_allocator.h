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

/// Memory that the engine allocates for its user, and owns. Thread-safe.
class Allocator {
 public:
  enum class Where : std::uint8_t { kOnGpus, kAnywhere };

  /// With `backings`, the memory can be lent to the engines on this host, as far as they reach.
  Allocator(const Runtime& runtime, const Registry& registry, nearby::Backings* backings)
      : runtime_(runtime), registry_(registry), backings_(backings) {}

  Status allocate(void** address, std::size_t size, const std::string& location);
  Status free(void* address);
  /// For an engine that ends while a device may still write its registered memory.
  void leakRegistered(Where where);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t size;
    bool on_gpu;
  };

  Status allocateOnHost(std::size_t size, std::shared_ptr<void>& memory) const;
  Status allocateOnGpu(int gpu, std::size_t size, std::shared_ptr<void>& memory) const;

  const Runtime& runtime_;
  const Registry& registry_;
  nearby::Backings* const backings_;
  Mutex mutex_;
  std::map<void*, Block> blocks_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
