#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "engine/core/registry.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// Host memory that the engine allocates for its user, and owns. Thread-safe.
class Allocator {
 public:
  /// With `backings`, the memory can be lent to the engines on this host, as far as they reach.
  Allocator(const Registry& registry, nearby::Backings* backings)
      : registry_(registry), backings_(backings) {}

  Status allocate(void** address, std::size_t size, const std::string& location);
  Status free(void* address);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t size;
  };

  const Registry& registry_;
  nearby::Backings* const backings_;
  Mutex mutex_;
  std::map<void*, Block> blocks_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
