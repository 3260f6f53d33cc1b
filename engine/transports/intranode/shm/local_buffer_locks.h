#pragma once

#include <cstdint>
#include <map>
#include <shared_mutex>

#include "engine/util/mutex.h"

namespace moonquake::shm {

/// The local buffers that submitters' threads may copy to and from. Thread-safe.
class Sources {
 public:
  /// While it is true, the buffer is not unregistered. A thread holds one at a time.
  using Hold = std::shared_lock<std::shared_mutex>;

  void add(std::uint64_t region) {
    const Lock lock(mutex_);
    users_[region];
  }

  Hold hold(std::uint64_t region) {
    const Lock lock(mutex_);
    const auto entry = users_.find(region);
    return entry == users_.end() ? Hold() : Hold(entry->second);
  }

  /// Waits for the holds that there are. No new one can starve it.
  void remove(std::uint64_t region) {
    Users::node_type entry;
    {
      const Lock lock(mutex_);
      entry = users_.extract(region);
    }
    if (entry) const std::lock_guard drained(entry.mapped());
  }

 private:
  using Users = std::map<std::uint64_t, std::shared_mutex>;

  Mutex mutex_;
  Users users_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::shm
