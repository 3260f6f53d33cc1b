#include "engine/platform/os/private_after_fork.h"

#include <pthread.h>
#include <sys/mman.h>

#include <map>
#include <mutex>

namespace moonquake::os {
namespace {

struct SharedMappingRegistry {
  struct Entry {
    std::size_t size = 0;
    /// It is -1 once the mapping is private, so that a grandchild inherits the child's stores.
    int fd = -1;
  };

  /// The registry is never destroyed, since a process may exit while its threads are in the engine.
  static SharedMappingRegistry& instance() {
    static SharedMappingRegistry* const kInstance = [] {
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] {
                       instance().makePrivate();
                       instance().mutex.unlock();
                     });
      return new SharedMappingRegistry;
    }();
    return *kInstance;
  }

  void makePrivate() {
    for (auto& [address, entry] : entries) {
      if (entry.fd < 0) continue;
      if (mmap(address, entry.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
               entry.fd, 0) == MAP_FAILED) {
        mprotect(address, entry.size, PROT_READ);
      }
      entry.fd = -1;
    }
  }

  std::mutex mutex;  ///< It is held across a fork.
  std::map<void*, Entry> entries;
};

}  // namespace

PrivateAfterForkGuard::PrivateAfterForkGuard(void* address, std::size_t size, int fd)
    : address_(address) {
  SharedMappingRegistry& registry = SharedMappingRegistry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.entries[address] = {size, fd};
}

PrivateAfterForkGuard::~PrivateAfterForkGuard() {
  SharedMappingRegistry& registry = SharedMappingRegistry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.entries.erase(address_);
}

}  // namespace moonquake::os
