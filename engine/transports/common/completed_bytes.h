#pragma once

#include <atomic>
#include <cstdint>
#include <map>

#include "engine/util/mutex.h"

namespace moonquake {

/// Records which bytes of an attempt have completed. One thread adds, and any thread may ask. While
/// the bytes complete in order, as on a single connection, neither takes a lock.
class CompletedBytes {
 public:
  /// Consecutive bytes that have all completed, or of which none has.
  struct Stretch {
    bool completed = false;
    std::uint64_t end = UINT64_MAX;
  };

  /// No byte may be added twice.
  void add(std::uint64_t begin, std::uint64_t end) {
    const std::uint64_t prefix = prefix_.load(std::memory_order_relaxed);
    const bool in_order = in_order_.load(std::memory_order_relaxed);
    if (in_order && begin == prefix) return prefix_.store(end, std::memory_order_release);

    const MutexLock lock(mutex_);
    if (in_order && prefix > 0) begins_[prefix] = 0;
    in_order_ = false;
    if (const auto before = begins_.extract(begin)) begin = before.mapped();
    const auto after = begins_.upper_bound(end);
    begins_[after != begins_.end() && after->second == end ? after->first : end] = begin;
  }

  /// Returns the stretch that goes on from that offset.
  Stretch from(std::uint64_t offset) const {
    if (in_order_) {
      const std::uint64_t prefix = prefix_.load(std::memory_order_acquire);
      return offset < prefix ? Stretch{true, prefix} : Stretch{};
    }
    const MutexLock lock(mutex_);
    const auto next = begins_.upper_bound(offset);
    if (next == begins_.end()) return {};
    return next->second <= offset ? Stretch{true, next->first} : Stretch{false, next->second};
  }

 private:
  std::atomic<bool> in_order_{true};
  std::atomic<std::uint64_t> prefix_{0};  ///< It is used only while `in_order_`.
  mutable Mutex mutex_;
  /// The beginning of each completed stretch, by its end.
  std::map<std::uint64_t, std::uint64_t> begins_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
