#pragma once

#include "engine/util/mutex.h"

namespace moonquake {

/// Lets another thread use some memory until its owner revokes that. Thread-safe.
class AccessPermit {
 public:
  /// Runs `access` unless the permit has been revoked, and returns whether it did.
  template <typename Access>
  bool ifPermitted(const Access& access) {
    const MutexLock lock(mutex_);
    if (!revoked_) access();
    return !revoked_;
  }
  /// Waits for an access that has begun.
  void revoke() {
    const MutexLock lock(mutex_);
    revoked_ = true;
  }

 private:
  Mutex mutex_;
  bool revoked_ GUARDED_BY(mutex_) = false;
};

}  // namespace moonquake
