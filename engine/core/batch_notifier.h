#pragma once

#include <moonquake/env.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "engine/util/mutex.h"

namespace moonquake {

/// Carries rings to the executor that drives batches. Doorbells share it, and may outlive the
/// engine: a transport is free to ring at any time. Thread-safe.
class BellWire {
 public:
  explicit BellWire(std::function<void(BatchID)> post) : post_(std::move(post)) {}

  void carry(BatchID batch) {
    const Lock lock(mutex_);
    if (post_) post_(batch);
  }
  void cut() {
    const Lock lock(mutex_);
    post_ = nullptr;
  }

 private:
  Mutex mutex_;
  std::function<void(BatchID)> post_ GUARDED_BY(mutex_);
};

/// How a batch is told that something has happened, without its lock. Thread-safe.
class Doorbell {
 public:
  /// What the driver is asked to do. Rings that come before it acts merge.
  using Errands = std::uint8_t;
  static constexpr Errands kStep = 1;  ///< Poll the batch's tasks.
  static constexpr Errands kTell = 2;  ///< Run the user's callback.
  static constexpr Errands kWake = 4;  ///< Wake the threads in `sleep`.

  Doorbell(BatchID batch, std::shared_ptr<BellWire> wire, Errands wanted)
      : batch_(batch), wire_(std::move(wire)), wanted_(wanted) {}

  /// Rings for other errands only wake waiting threads.
  void want(Errands errands) { wanted_ |= errands; }
  bool wants(Errands errands) const { return (wanted_ & errands) != 0; }
  void ring(Errands errands);
  /// For the driver.
  Errands answer() { return due_.exchange(0); }

  std::uint64_t rings() const { return rings_; }
  /// Blocks until `rings` has passed `seen`, or for `limit`.
  void wait(std::uint64_t seen, Duration limit);
  /// The same, but it never spins, and the driver wakes it once for all the rings of a turn.
  void sleep(std::uint64_t seen, Duration limit);
  /// For the driver.
  void wake();

 private:
  const BatchID batch_;
  const std::shared_ptr<BellWire> wire_;
  std::atomic<Errands> wanted_;
  std::atomic<Errands> due_{0};
  std::atomic<std::uint64_t> rings_{0};
  std::atomic<int> waiters_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable rung_;
};

}  // namespace moonquake
