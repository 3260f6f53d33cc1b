#pragma once

#include <transfer_engine_c.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "bindings/c/segment_id_table.h"
#include "bindings/common/engine_adapter.h"

namespace moonquake::bindings {

/// The requests of one `submitTransfer` call, in one engine batch for each of their targets. It is
/// not thread-safe. Tasks are numbered from 0 within it.
class Submission {
 public:
  explicit Submission(EngineAdapter& adapter) : adapter_(adapter) {}

  /// It is called once, with at least one request. After an error none of the requests is in
  /// flight.
  Status start(const SegmentIdTable& segments, std::span<const transfer_request_t> requests,
               const Notification* notification, TransportType hint);

  /// Each task's length. It does not change after `start`.
  const std::vector<std::uint64_t>& lengths() const { return lengths_; }
  /// Whether the polls so far have found that every task has completed.
  bool completed() const { return completed_targets_ == targets_.size(); }

  Status poll(std::size_t task, transfer_status_t& status);
  /// Returns why a task has read FAILED, but only once for each target, and otherwise OK.
  Status takeFailure(std::size_t task);

  void cancel();
  /// Waits until no task touches its local buffer, and frees the engine's batches.
  void waitAndFree();

 private:
  struct TargetBatch {
    BatchID batch = 0;
    std::optional<Status> outcome{};  ///< It is set once the whole batch is known to have ended.
    std::size_t last_polled = 0;
    bool failure_reported = false;
  };
  struct TaskLocation {
    std::size_t target = 0;
    std::size_t task = 0;
  };

  Status startOn(const Request& prototype, std::span<const transfer_request_t> given,
                 const Notification* notification);
  TaskLocation locate(std::size_t task) const {
    return locations_.empty() ? TaskLocation{0, task} : locations_[task];
  }

  EngineAdapter& adapter_;
  bool notifies_ = false;
  std::vector<std::uint64_t> lengths_;
  std::vector<TargetBatch> targets_;
  std::size_t completed_targets_ = 0;
  std::vector<TaskLocation> locations_;  ///< It is empty if there is only one target.
};

}  // namespace moonquake::bindings
