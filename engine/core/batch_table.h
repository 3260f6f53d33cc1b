#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "engine/core/batch.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake {

/// The engine's batches, and the driver that looks after them when their user does not: it answers
/// their doorbells, enforces their deadlines, and reclaims those that were freed while busy.
/// Thread-safe.
class BatchTable {
 public:
  /// `driver` is the progress worker's executor, or with that off the network's.
  BatchTable(const BatchContext& context, Executor& driver);
  ~BatchTable() { wire_->cut(); }

  BatchTable(const BatchTable&) = delete;
  BatchTable& operator=(const BatchTable&) = delete;

  /// 0 once the table is closing.
  BatchID allocate(std::size_t capacity, Closure on_progress);
  /// Null if it is unknown or freed.
  std::shared_ptr<Batch> find(BatchID id) const;
  Status free(BatchID id);
  /// Makes sure that the batch is stepped when it is due.
  void watch(const Batch& batch);

  /// Ends every task. `uninstall` runs between asking the transports to stop and letting go of
  /// them. If it returns false a device may still use a task's buffer, so each task is left to end
  /// when its transport says so, and this must be called again.
  void close(const std::function<bool()>& uninstall);

 private:
  struct Entry {
    std::shared_ptr<Batch> batch;
    bool freed = false;
  };

  void answer(BatchID id);
  void step(BatchID id, Batch& batch);
  void erase(BatchID id);
  void sweep();
  std::vector<std::pair<BatchID, std::shared_ptr<Batch>>> snapshot() const;

  const BatchContext& context_;
  Executor& driver_;
  const std::shared_ptr<BellWire> wire_;

  mutable Mutex mutex_;
  std::map<BatchID, Entry> batches_ GUARDED_BY(mutex_);
  BatchID ids_issued_ GUARDED_BY(mutex_) = 0;
  bool closed_ GUARDED_BY(mutex_) = false;

  /// One timer serves all batches, since deadlines mostly come in order and are seldom reached.
  std::atomic<TimePoint> next_sweep_{TimePoint::max()};
  TimePoint last_sweep_{};  ///< Belongs to the driver, as the timer does.
  std::unique_ptr<Timer> timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake
