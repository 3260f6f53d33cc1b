#pragma once

#include <transfer_engine_c.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <span>

#include "bindings/c/segment_id_table.h"
#include "bindings/c/submission.h"
#include "bindings/common/engine_adapter.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

Status unknownBatch(batch_id_t id);

/// Consecutive tasks that have all completed. Their lengths last as long as their batch's object.
struct CompletedTasks {
  std::size_t first = 0;
  std::span<const std::uint64_t> lengths{};
};

/// A C caller's batch, whose tasks may have different targets. It is thread-safe, and once it is
/// closed it may outlive its engine.
class MultiTargetBatch {
 public:
  MultiTargetBatch(EngineAdapter& adapter, const SegmentIdTable& segments, batch_id_t id,
                   std::size_t capacity)
      : adapter_(adapter), segments_(segments), id_(id), capacity_(capacity) {}

  /// After an error the batch has no new task, and none of the submitted requests is in flight.
  Status submit(const transfer_request_t* requests, std::size_t count,
                const Notification* notification, TransportType hint);
  /// Sets `completed` if the task's whole submission has completed.
  Status poll(std::size_t task, transfer_status_t& status, CompletedTasks& completed);
  /// Returns why a task has read FAILED, once for each target of each submission, and otherwise OK.
  Status takeFailure(std::size_t task);

  /// Cancels all tasks, waits until none of them touches its local buffer, and closes the batch.
  void free();
  /// Afterwards every call fails without using the engine.
  void close();
  bool closed() const { return closed_.load(std::memory_order_relaxed); }

 private:
  EngineAdapter& adapter_;
  const SegmentIdTable& segments_;
  const batch_id_t id_;
  const std::size_t capacity_;
  Mutex mutex_;
  /// Each is keyed by the number of its first task.
  std::map<std::size_t, Submission> submissions_ GUARDED_BY(mutex_);
  std::size_t tasks_ GUARDED_BY(mutex_) = 0;
  std::atomic<bool> closed_ = false;  ///< It is set under the lock.
};

}  // namespace moonquake::bindings
