#pragma once

#include <cstdint>
#include <map>
#include <shared_mutex>

#include "engine/util/mutex.h"

namespace moonquake::shm {

/// A reader-writer lock for each local buffer, which keeps it registered while a submitter's thread
/// copies to or from it. Thread-safe.
class LocalBufferLocks {
 public:
  /// While it owns its mutex, the buffer cannot be unregistered. A thread holds one at a time.
  using SharedLock = std::shared_lock<std::shared_mutex>;

  void add(std::uint64_t region) {
    const MutexLock lock(mutex_);
    mutexes_[region];
  }

  SharedLock lockShared(std::uint64_t region) {
    const MutexLock lock(mutex_);
    const auto entry = mutexes_.find(region);
    return entry == mutexes_.end() ? SharedLock() : SharedLock(entry->second);
  }

  /// Waits for the existing locks to be released. New ones cannot starve it.
  void remove(std::uint64_t region) {
    MutexMap::node_type entry;
    {
      const MutexLock lock(mutex_);
      entry = mutexes_.extract(region);
    }
    if (entry) const std::lock_guard drained(entry.mapped());
  }

 private:
  using MutexMap = std::map<std::uint64_t, std::shared_mutex>;

  Mutex mutex_;
  MutexMap mutexes_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::shm
