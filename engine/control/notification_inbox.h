#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstddef>
#include <utility>
#include <vector>

#include "engine/util/mutex.h"

namespace moonquake {

/// Notifications that have arrived, until the program takes them. Thread-safe.
class Mailbox {
 public:
  static constexpr std::size_t kMaxCount = std::size_t{1} << 20;
  static constexpr std::size_t kMaxBytes = std::size_t{256} << 20;

  Status put(Notification notification) {
    const std::size_t bytes = notification.name.size() + notification.msg.size();
    const Lock lock(mutex_);
    if (waiting_.size() == kMaxCount || bytes_ + bytes > kMaxBytes) {
      return Status::TooManyRequests(
          "the notification queue is full; its owner must call receiveNotification");
    }
    bytes_ += bytes;
    waiting_.push_back(std::move(notification));
    return {};
  }

  std::vector<Notification> takeAll() {
    const Lock lock(mutex_);
    bytes_ = 0;
    return std::exchange(waiting_, {});
  }

 private:
  Mutex mutex_;
  std::vector<Notification> waiting_ GUARDED_BY(mutex_);
  std::size_t bytes_ GUARDED_BY(mutex_) = 0;
};

}  // namespace moonquake
