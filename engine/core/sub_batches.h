#pragma once

#include <forward_list>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/core/batch_progress_signal.h"
#include "engine/core/task_run.h"
#include "engine/core/transport_set.h"

namespace moonquake {

struct OwnedSubBatch;

/// A run as it was given to a transport. The runs that are later split from it share this.
struct SubmittedRun {
  OwnedSubBatch* sub_batch = nullptr;
  TaskRoute route;               ///< Its requests point to this.
  std::ptrdiff_t id_offset = 0;  ///< A task's id in the sub-batch, less its index in the batch.
  std::size_t size = 0;
  /// Whether any of its tasks has been aborted, which may abort the others too.
  bool aborted = false;

  int idOf(std::size_t task) const { return static_cast<int>(task + id_offset); }
};

/// A sub-batch, together with the transport that allocated it and must free it.
struct OwnedSubBatch {
  std::shared_ptr<Transport> transport;
  Transport::SubBatchRef ref = nullptr;
  std::forward_list<std::vector<SubmittedRun>> submissions{};
  std::optional<Handover> handover{};  ///< See `TaskRoute::handover`.
};

/// The sub-batches of one batch, through which it talks to the transports. This class takes a run
/// through one attempt: from kReady to kRunning, and then to kAttemptFailed or the status
/// COMPLETED. Guarded by the batch's lock.
class SubBatches {
 public:
  SubBatches(const TransportSet& transports, TaskRuns& runs, std::size_t capacity,
             BatchProgressSignal& signal)
      : transports_(transports), runs_(runs), capacity_(capacity), signal_(signal) {}
  ~SubBatches() { release(); }

  SubBatches(const SubBatches&) = delete;
  SubBatches& operator=(const SubBatches&) = delete;

  /// Submits the runs. Their tasks are then running, except those that the transport refused, which
  /// are added to `failed` in kAttemptFailed. If the runs make up `submission`, no request is
  /// copied.
  void submit(TransportType type, std::span<TaskRun* const> runs,
              const std::vector<Request>& submission, std::vector<TaskRun*>& failed);
  /// Polls the status of a running run's first task, and splits off the tasks that do not share it.
  void poll(TaskRun& run);
  /// Aborts a running task, and returns whether it is already quiescent.
  static bool abort(const TaskRun& run, std::size_t task);
  /// Frees all the sub-batches. No task may be running.
  void release();
  /// Frees the sub-batches in which no task is running. No run before `first` may be running.
  void releaseIdle(const TaskRun* first);

 private:
  Status findOrAllocate(TransportType type, std::size_t count, OwnedSubBatch*& owned);
  /// Finds out why the transport has ended the run with that status.
  static void explain(TaskRun& run, TransferStatusEnum status);

  const TransportSet& transports_;
  TaskRuns& runs_;
  const std::size_t capacity_;
  BatchProgressSignal& signal_;
  std::list<OwnedSubBatch> sub_batches_;
};

/// Marks the run's current attempt as failed.
void failAttempt(TaskRun& run, TransferStatusEnum status, TaskFailure failure);

}  // namespace moonquake
