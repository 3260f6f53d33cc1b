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

/// A C caller's batch: one of the engine's for each target of each submission. Thread-safe.
class TaskBatch {
 public:
  TaskBatch(Node& node, const SegmentIds& segments, batch_id_t id, std::size_t capacity)
      : node_(node), segments_(segments), id_(id), capacity_(capacity) {}

  /// After an error the batch has no new task, and nothing of the submission is under way.
  Status submit(const transfer_request_t* requests, std::size_t count,
                const std::optional<Notification>& notification, TransportType hint);
  /// `news` is set to a cause, when the first task for a target of a submission reads FAILED.
  Status poll(std::size_t task, transfer_status_t& status, Status& news);
  /// Cancels, and waits until all is quiet.
  void free();

 private:
  struct Part {
    BatchID batch = 0;
    bool notifies = false;
    std::optional<Status> outcome{};  ///< Of a part that notifies, once it has ended.
    bool explained = false;
  };
  struct Place {
    std::size_t part = 0;
    std::size_t task = 0;
  };

  /// For a task of the part that has ended as `found`: OK, its failure, or nothing so far.
  std::optional<Status> outcomeOf(Part& part, std::size_t task, TransferStatusEnum found) const;
  void dropPartsFrom(std::size_t first) REQUIRES(mutex_);

  Node& node_;
  const SegmentIds& segments_;
  const batch_id_t id_;
  const std::size_t capacity_;
  Mutex mutex_;
  std::vector<Part> parts_ GUARDED_BY(mutex_);
  std::vector<Place> places_ GUARDED_BY(mutex_);  ///< By task.
  bool freed_ GUARDED_BY(mutex_) = false;
};

}  // namespace moonquake::bindings
