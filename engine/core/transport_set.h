#pragma once

#include <moonquake/transport.h>

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "engine/util/sharded_mutex.h"
#include "engine/util/transport_types.h"

namespace moonquake {

/// The transports in use, by type. Thread-safe.
class TransportSet {
 public:
  /// Returns null if no transport of that type is installed.
  std::shared_ptr<Transport> get(TransportType type) const {
    const ShardedMutex::ReadLock lock(mutex_);
    return current_.at(type);
  }

  /// Makes `transport` the current one of its type. The one that it replaces is kept, since it may
  /// still hold tasks and buffers.
  void put(TransportType type, const std::shared_ptr<Transport>& transport) {
    const ShardedMutex::WriteLock lock(mutex_);
    current_.at(type) = transport;
    std::erase(all_, transport);
    all_.push_back(transport);
  }

  /// Returns whether an install has failed and will be retried.
  bool installPending() const { return install_pending_; }
  void setInstallPending(bool pending) { install_pending_ = pending; }

  /// Returns every transport that was ever added, the most recent last.
  std::vector<std::shared_ptr<Transport>> all() const {
    const ShardedMutex::ReadLock lock(mutex_);
    return all_;
  }

 private:
  std::atomic<bool> install_pending_{false};
  mutable ShardedMutex mutex_;
  std::array<std::shared_ptr<Transport>, kTransportTypeCount> current_ GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Transport>> all_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
