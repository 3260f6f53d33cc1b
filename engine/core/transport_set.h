#pragma once

#include <moonquake/transport.h>

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "engine/util/mutex.h"
#include "engine/util/transport_types.h"

namespace moonquake {

/// The transports in use, by type. Thread-safe.
class TransportSet {
 public:
  /// Null if there is none.
  std::shared_ptr<Transport> get(TransportType type) const {
    const Lock lock(mutex_);
    return current_.at(type);
  }

  /// The one that it replaces is kept: tasks and buffers may still be with it.
  void put(TransportType type, const std::shared_ptr<Transport>& transport) {
    const Lock lock(mutex_);
    current_.at(type) = transport;
    std::erase(all_, transport);
    all_.push_back(transport);
  }

  /// Whether an install has failed, and will be tried again.
  bool awaitsOne() const { return awaits_one_; }
  void setAwaitsOne(bool awaits) { awaits_one_ = awaits; }

  /// Every one that was ever put, the latest last.
  std::vector<std::shared_ptr<Transport>> all() const {
    const Lock lock(mutex_);
    return all_;
  }

 private:
  std::atomic<bool> awaits_one_{false};
  mutable Mutex mutex_;
  std::array<std::shared_ptr<Transport>, kTransportTypeCount> current_ GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Transport>> all_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
