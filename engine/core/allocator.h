#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>

#include "engine/core/registry.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// Host memory that the engine allocates for its user, and owns. Thread-safe.
class Allocator {
 public:
  explicit Allocator(const Registry& registry) : registry_(registry) {}

  Status allocate(void** address, std::size_t size, const std::string& location);
  Status free(void* address);

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  struct Block {
    std::unique_ptr<void, Free> memory;
    std::size_t size;
  };

  const Registry& registry_;
  Mutex mutex_;
  std::map<void*, Block> blocks_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
