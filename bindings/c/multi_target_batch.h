#pragma once

#include <transfer_engine_c.h>

#include <optional>
#include <span>
#include <vector>

#include "bindings/c/segment_id_table.h"
#include "bindings/common/engine_adapter.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

Status unknownBatch(batch_id_t id);

/// A C caller's batch, whose tasks may have different targets. It holds one engine batch for each
/// target of each submission. It is thread-safe.
class MultiTargetBatch {
 public:
  MultiTargetBatch(EngineAdapter& adapter, const SegmentIdTable& segments, batch_id_t id,
                   std::size_t capacity)
      : adapter_(adapter), segments_(segments), id_(id), capacity_(capacity) {}

  /// After an error the batch has no new task, and none of the submitted requests is in flight.
  Status submit(const transfer_request_t* requests, std::size_t count,
                const std::optional<Notification>& notification, TransportType hint);
  /// Sets `failure_cause` the first time that a task reads FAILED, for each target of each
  /// submission.
  Status poll(std::size_t task, transfer_status_t& status, Status& failure_cause);
  /// Cancels all tasks, and waits until none of them touches its local buffer.
  void free();

 private:
  /// The engine batch that holds one submission's requests to one target.
  struct TargetBatch {
    BatchID batch = 0;
    bool notifies = false;
    std::optional<Status> outcome{};  ///< Set when a batch that notifies has ended.
    bool failure_reported = false;
  };
  struct TaskLocation {
    std::size_t target_batch = 0;
    std::size_t task = 0;
  };

  /// Returns OK or the failure of a task that has ended as `task_status`. Returns nothing while its
  /// batch still has a notification to deliver.
  std::optional<Status> outcomeOf(TargetBatch& target_batch, std::size_t task,
                                  TransferStatusEnum task_status) const;
  void cancelAndFreeFrom(std::size_t first) REQUIRES(mutex_);

  EngineAdapter& adapter_;
  const SegmentIdTable& segments_;
  const batch_id_t id_;
  const std::size_t capacity_;
  Mutex mutex_;
  std::vector<TargetBatch> target_batches_ GUARDED_BY(mutex_);
  /// Indexed by the caller's task number.
  std::vector<TaskLocation> locations_ GUARDED_BY(mutex_);
  bool freed_ GUARDED_BY(mutex_) = false;
};

}  // namespace moonquake::bindings
