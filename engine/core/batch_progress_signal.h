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

/// Passes the ids of signalled batches to the driver's executor. All BatchNotifiers share it, and
/// they may outlive the engine, since a transport may signal at any time. Thread-safe.
class BatchWakeupQueue {
 public:
  explicit BatchWakeupQueue(std::function<void(BatchID)> post) : post_(std::move(post)) {}

  void push(BatchID batch) {
    const MutexLock lock(mutex_);
    if (post_) post_(batch);
  }
  void disconnect() {
    const MutexLock lock(mutex_);
    post_ = nullptr;
  }

 private:
  Mutex mutex_;
  std::function<void(BatchID)> post_ GUARDED_BY(mutex_);
};

/// Signals that a batch may have made progress, without taking the batch's lock. A signal wakes
/// waiting threads, and can request actions from the driver. Thread-safe.
class BatchProgressSignal : public std::enable_shared_from_this<BatchProgressSignal> {
 public:
  /// A set of actions for the driver. Requests that arrive before it acts are coalesced.
  using ActionMask = std::uint8_t;
  static constexpr ActionMask kPoll = 1;      ///< Poll the batch's tasks.
  static constexpr ActionMask kCallback = 2;  ///< Run the user's callback.
  static constexpr ActionMask kWake = 4;      ///< Wake the threads in `sleep`.

  BatchProgressSignal(BatchID batch, std::shared_ptr<BatchWakeupQueue> queue, ActionMask enabled)
      : batch_(batch), queue_(std::move(queue)), enabled_(enabled) {}

  /// Enables actions. A signal for an action that is not enabled only wakes waiting threads.
  void enable(ActionMask actions) { enabled_ |= actions; }
  bool isEnabled(ActionMask actions) const { return (enabled_ & actions) != 0; }
  void signal(ActionMask actions);
  /// Makes the driver poll the batch now and after every signal, even if the user never does.
  void startDriver() {
    enable(kPoll);
    signal(kPoll);
  }
  /// Returns what a transport calls when a task has ended. It may outlive the batch.
  Closure progressCallback() {
    return [self = shared_from_this()] { self->signal(kPoll | kCallback); };
  }
  /// Returns and clears the requested actions. The driver calls this.
  ActionMask takeActions() { return pending_.exchange(0); }

  std::uint64_t signalCount() const { return signal_count_; }
  /// Spins briefly and then blocks, until `signalCount()` exceeds `seen` or the timeout expires.
  void wait(std::uint64_t seen, Duration timeout);
  /// Works like `wait`, but never spins, and the driver wakes it once for all the signals in one
  /// turn of its executor.
  void sleep(std::uint64_t seen, Duration timeout);
  /// Wakes the blocked threads. The driver calls this for kWake.
  void wake();

 private:
  const BatchID batch_;
  const std::shared_ptr<BatchWakeupQueue> queue_;
  std::atomic<ActionMask> enabled_;
  std::atomic<ActionMask> pending_{0};
  std::atomic<std::uint64_t> signal_count_{0};
  std::atomic<int> waiters_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable signalled_;
};

}  // namespace moonquake
