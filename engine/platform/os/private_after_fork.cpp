#include "engine/platform/os/private_after_fork.h"

#include <pthread.h>
#include <sys/mman.h>

#include <map>
#include <mutex>

namespace moonquake::os {
namespace {

struct SharedMappings {
  struct Entry {
    std::size_t size = 0;
    int fd = -1;  ///< -1 once it is private, so that a grandchild inherits the child's stores.
  };

  /// Never destroyed, since a process may exit while its threads are in the engine.
  static SharedMappings& all() {
    static SharedMappings* const kAll = [] {
      pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                     [] {
                       all().makePrivate();
                       all().mutex.unlock();
                     });
      return new SharedMappings;
    }();
    return *kAll;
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

  std::mutex mutex;  ///< Held across a fork.
  std::map<void*, Entry> entries;
};

}  // namespace

PrivateAfterFork::PrivateAfterFork(void* address, std::size_t size, int fd) : address_(address) {
  SharedMappings& all = SharedMappings::all();
  const std::lock_guard lock(all.mutex);
  all.entries[address] = {size, fd};
}

PrivateAfterFork::~PrivateAfterFork() {
  SharedMappings& all = SharedMappings::all();
  const std::lock_guard lock(all.mutex);
  all.entries.erase(address_);
}

}  // namespace moonquake::os
