#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "engine/core/batch.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake {

/// Owns the engine's batches, and runs the driver, which makes progress on them when their user
/// does not poll. The driver handles their signals, enforces their deadlines, and reclaims batches
/// that were freed while busy. Thread-safe.
class BatchTable {
 public:
  /// `driver` is the progress worker's executor, or the network executor if the worker is disabled.
  BatchTable(const BatchContext& context, Executor& driver);
  ~BatchTable() { notify_queue_->disconnect(); }

  BatchTable(const BatchTable&) = delete;
  BatchTable& operator=(const BatchTable&) = delete;

  /// Returns 0 once `close` has been called.
  BatchID allocate(std::size_t capacity, Closure on_progress);
  /// Returns null if the batch is unknown or has been freed.
  std::shared_ptr<Batch> find(BatchID id) const;
  Status free(BatchID id);
  /// Makes the driver poll the batch, if it is still there, now and after every signal.
  void drive(BatchID id) const;
  /// Makes sure that the driver steps the batch at its `nextDue()`.
  void scheduleScan(const Batch& batch);

  /// Ends every task. It aborts the tasks, runs `uninstall`, and then frees the sub-batches. If
  /// `uninstall` returns false, a device may still use a task's buffer. Each task then ends only
  /// when its transport reports so, and `close` must be called again.
  void close(const std::function<bool()>& uninstall);

 private:
  struct Entry {
    std::shared_ptr<Batch> batch;
    bool freed = false;
  };

  struct alignas(64) Shard {
    Mutex mutex;
    std::map<BatchID, Entry> batches GUARDED_BY(mutex);
  };

  Shard& shardOf(BatchID id) const { return shards_[id % shards_.size()]; }
  /// Returns an entry with no batch if the id is unknown.
  Entry lookUp(BatchID id) const;
  void onSignal(BatchID id);
  void step(BatchID id, Batch& batch);
  void erase(BatchID id);
  void scanDeadlines();
  std::vector<std::pair<BatchID, std::shared_ptr<Batch>>> allBatches() const;

  const BatchContext& context_;
  Executor& driver_;
  const std::shared_ptr<BatchWakeupQueue> notify_queue_;

  /// Batches are spread over these by id, so that threads seldom meet on a lock.
  mutable std::array<Shard, 16> shards_;
  std::atomic<BatchID> last_id_{0};
  std::atomic<bool> closed_{false};

  /// One timer serves all batches, since deadlines mostly come in order and seldom expire.
  std::atomic<TimePoint> next_scan_{TimePoint::max()};
  TimePoint last_scan_{};  ///< Only the driver uses this and the timer.
  std::unique_ptr<Timer> timer_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
