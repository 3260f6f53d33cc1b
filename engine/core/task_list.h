#pragma once

#include <vector>

#include "engine/core/checksum_verifier.h"
#include "engine/core/request_resolver.h"
#include "engine/core/sub_batches.h"
#include "engine/core/task_run.h"

namespace moonquake {

/// What a poll does with a task whose attempt has failed.
enum class FailoverPolicy : std::uint8_t {
  kFailOver,  ///< Move it to the next transport, or end it if there is none.
  kEnd,       ///< End it.
  kDefer,     ///< Leave it for a later poll if it could fail over, and otherwise end it.
};

/// One batch's tasks, and the state machine that takes each run of them from submission to exactly
/// one terminal status. Guarded by the batch's lock.
class TaskList {
 public:
  /// Called for a run that has become unresolved again, in order to wait for a transport that is
  /// still starting.
  using TransportWaitHandler = std::function<void(const TaskRun&)>;

  TaskList(const EngineRuntime& runtime, const RequestResolver& resolver,
           const TransportSet& transports, ChecksumVerifier& verifier, BatchID batch,
           std::size_t capacity, BatchProgressSignal& signal, TransportWaitHandler on_wait)
      : runtime_(runtime),
        resolver_(resolver),
        verifier_(verifier),
        batch_(batch),
        signal_(signal),
        on_wait_(std::move(on_wait)),
        sub_batches_(transports, runs_, capacity, signal) {}

  std::size_t size() const { return size_; }
  /// Returns the run that holds the task, or null if there is no such task.
  const TaskRun* find(std::size_t task) const { return runs_.find(task); }
  std::size_t endedCount() const { return ended_; }
  /// No task from this index on has ended.
  std::size_t endedLimit() const { return ended_limit_; }
  /// Returns how many runs the last poll visited.
  std::size_t polledRuns() const { return polled_runs_; }
  bool allEnded() const { return ended_ == size_; }
  /// Returns whether any task on a named segment has not ended.
  bool hasUnfinishedCall() const { return unfinished_named_ > 0; }
  /// Returns whether the last poll left a failed attempt for a later poll to fail over.
  bool deferredFailover() const { return deferred_failover_; }

  /// Adds the tasks and submits the resolved ones to their transports, without polling. Returns
  /// whether any task is left unresolved.
  bool append(TaskSubmission submission);
  /// Resumes the handle's unresolved tasks in [first, end_index) after a refresh. Returns whether
  /// any needs another refresh.
  bool onRefreshed(const SegmentHandle& handle, std::size_t first, std::size_t end_index,
                   const TaskFailure& failure, const SegmentDescription& description);

  /// Polls each running task once, but not the attempts that this call starts, and stops tasks that
  /// are past their deadline. After it has seen `expected_ends` runs end, it returns at the next
  /// running one. Unless `expected_ends` is SIZE_MAX, it may also leave tasks that are far ahead to
  /// a later poll.
  void poll(std::size_t first, std::size_t end_index, FailoverPolicy policy,
            std::size_t expected_ends);
  void stop(std::size_t first, std::size_t end_index, const TaskFailure& cause);
  /// Returns when the driver must next poll, even if nothing signals the batch.
  TimePoint nextDue();

  /// Ends the remaining tasks and frees the sub-batches. The transports must no longer be using
  /// those tasks.
  void release();

 private:
  /// Returns the run that holds the task, or a later one if all before that have ended.
  TaskRun* unfinishedFrom(std::size_t task);
  /// Returns the next run that may be neither waiting nor ended.
  TaskRun* nextStarted(const TaskRun& run);
  /// Splits the run, which must overlap [first, end_index), and returns the part inside that.
  TaskRun& narrow(TaskRun& run, std::size_t first, std::size_t end_index);

  /// This may split off the run's later tasks.
  void updateStatus(TaskRun& run, TimePoint now);
  void updateComparison(TaskRun& run, TimePoint now);
  void complete(TaskRun& run, TimePoint now);
  void stop(TaskRun& run, const TaskFailure& cause);
  bool failOver(TaskRun& run);
  void assignTransport(TaskRun& run, TransportType transport);
  void awaitTransport(TaskRun& run);
  void dispatch(std::vector<TaskRun*> ready);
  void start(TaskRun& run, std::vector<TaskRun*>& ready);
  /// Starts or fails as many of the waiting tasks on named segments as it can.
  void advanceCalls();
  /// Makes a run on a named segment wait for a retry. Returns false if its call allows none.
  bool retry(TaskRun& run);
  void end(TaskRun& run, TransferStatusEnum status);
  void end(TaskRun& run, TaskFailure failure);
  void markEnded(TaskRun& run, TransferStatusEnum status);
  /// Emits the event for each task of the run.
  void emit(EventType type, const TaskRun& run) const;

  const EngineRuntime& runtime_;
  const RequestResolver& resolver_;
  ChecksumVerifier& verifier_;
  const BatchID batch_;
  BatchProgressSignal& signal_;
  const TransportWaitHandler on_wait_;
  std::vector<TaskSubmission> submissions_;  ///< They own the runs' requests and calls.
  TaskRuns runs_;
  std::size_t size_ = 0;
  std::size_t ended_ = 0;
  std::size_t ended_limit_ = 0;
  std::size_t polled_runs_ = 0;
  TaskRun* first_unfinished_ = nullptr;  ///< Every run before this one has ended.
  bool deferred_failover_ = false;
  std::vector<NamedSegmentSubmission*> waiting_calls_;  ///< The calls that have a waiting task.
  std::size_t unfinished_named_ = 0;
  /// Whether a task was retried since the idle sub-batches were last freed.
  bool retried_ = false;
  SubBatches sub_batches_;
};

}  // namespace moonquake
