// A C caller asks for each task's status in a call of its own. So each thread remembers the batch
// that it last polled, and answers for that batch without the locks of the engine's tables. For a
// task that is known to have completed, it takes no lock at all.
#pragma once

#include <transfer_engine_c.h>

#include <cstddef>
#include <memory>

#include "bindings/c/multi_target_batch.h"

namespace moonquake::bindings {

class PolledBatch {
 public:
  /// Returns null unless this thread last polled that batch, and it is still open.
  static PolledBatch* find(transfer_engine_t engine, batch_id_t id) {
    PolledBatch* const polled = of_this_thread;
    return polled != nullptr && polled->id_ == id && polled->engine_ == engine &&
                   !polled->batch_->closed()
               ? polled
               : nullptr;
  }
  static void remember(transfer_engine_t engine, batch_id_t id,
                       std::shared_ptr<MultiTargetBatch> batch, const CompletedTasks& completed);

  /// Returns false unless an earlier poll has found that the task has completed.
  bool readCompleted(std::size_t task, transfer_status_t& status) const {
    const std::size_t index = task - completed_.first;
    if (index >= completed_.lengths.size()) return false;
    status = {STATUS_COMPLETED, completed_.lengths[index]};
    return true;
  }
  /// Returns false if the task or the call has failed, which the caller must then report.
  bool poll(std::size_t task, transfer_status_t& status);

  ~PolledBatch();

 private:
  /// A plain pointer needs no check that it has been initialised.
  static constinit inline thread_local PolledBatch* of_this_thread = nullptr;

  transfer_engine_t engine_ = nullptr;
  batch_id_t id_ = 0;
  std::shared_ptr<MultiTargetBatch> batch_;
  CompletedTasks completed_;
};

}  // namespace moonquake::bindings
