#pragma once

#include <moonquake/env.h>

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace moonquake::bindings {

inline TimePoint now() { return std::chrono::steady_clock::now(); }

/// Wakes a caller's thread from one of the engine's. Read `rings`, look at what you wait for, and
/// then `wait`: a ring in between is not lost. Thread-safe.
class Bell {
 public:
  std::uint64_t rings() const {
    const std::lock_guard lock(mutex_);
    return rings_;
  }

  void ring() {
    {
      const std::lock_guard lock(mutex_);
      ++rings_;
    }
    rung_.notify_all();
  }

  void wait(std::uint64_t seen, TimePoint limit) {
    std::unique_lock lock(mutex_);
    rung_.wait_until(lock, limit, [&] { return rings_ != seen; });
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable rung_;
  std::uint64_t rings_ = 0;
};

}  // namespace moonquake::bindings
