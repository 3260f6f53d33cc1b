#pragma once

#include <span>
#include <vector>

#include "engine/core/checksum_verifier.h"
#include "engine/core/request_resolver.h"
#include "engine/core/sub_batches.h"
#include "engine/core/task.h"

namespace moonquake {

/// What a poll does with a task whose attempt has failed.
enum class FailoverPolicy : std::uint8_t {
  kFailOver,  ///< Move it to the next transport, or end it if there is none.
  kEnd,       ///< End it.
  kDefer,     ///< Leave it for a later poll if it could fail over, and otherwise end it.
};

/// One batch's tasks, and the state machine that takes each from submission to exactly one terminal
/// status. Guarded by the batch's lock.
class TaskList {
 public:
  /// Called for a task that has become unresolved again, in order to wait for a transport that is
  /// still starting.
  using TransportWaitHandler = std::function<void(const Task&)>;

  /// `start_driver` makes the engine poll the batch now and after every signal, even if the user
  /// never does.
  TaskList(const EngineRuntime& runtime, const RequestResolver& resolver,
           const TransportSet& transports, ChecksumVerifier& verifier, BatchID batch,
           std::size_t capacity, Closure on_progress, Closure start_driver,
           TransportWaitHandler on_wait)
      : runtime_(runtime),
        resolver_(resolver),
        verifier_(verifier),
        batch_(batch),
        on_progress_(on_progress),
        start_driver_(std::move(start_driver)),
        on_wait_(std::move(on_wait)),
        sub_batches_(transports, capacity, std::move(on_progress)) {}

  std::size_t size() const { return tasks_.size(); }
  const Task& operator[](std::size_t index) const { return *tasks_[index]; }
  std::size_t endedCount() const { return ended_; }
  bool allEnded() const { return ended_ == tasks_.size(); }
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
  /// are past their deadline. After it has seen `expected_ends` attempts end, it returns at the
  /// next running task. Unless `expected_ends` is SIZE_MAX, it may also leave tasks that are far
  /// ahead to a later poll.
  void poll(std::size_t first, std::size_t end_index, FailoverPolicy policy,
            std::size_t expected_ends);
  void stop(std::size_t first, std::size_t end_index, const TaskFailure& cause);
  /// Returns when the driver must next poll, even if nothing signals the batch.
  TimePoint nextDue() const;

  /// Ends the remaining tasks and frees the sub-batches. The transports must no longer be using
  /// those tasks.
  void release();

 private:
  void updateStatus(Task& task, TimePoint now);
  void updateComparison(Task& task, TimePoint now);
  void complete(Task& task, TimePoint now);
  void flushCompleted();
  void stop(Task& task, const TaskFailure& cause);
  bool failOver(Task& task);
  void assignTransport(Task& task, TransportType transport);
  void awaitTransport(Task& task);
  void dispatch(std::vector<Task*> ready);
  void start(Task& task, std::vector<Task*>& ready);
  void completeEmpty(Task& task);
  /// Starts or fails as many of the waiting tasks on named segments as it can.
  void advanceCalls();
  /// Makes a task on a named segment wait for a retry. Returns false if its call allows none.
  bool retry(Task& task);
  /// Returns the next index that may hold a task that is neither waiting nor ended.
  std::size_t nextIndex(std::size_t index) const;
  void end(Task& task, TransferStatusEnum status);
  void end(Task& task, TaskFailure failure);
  void markEnded(Task& task, TransferStatusEnum status);
  void emit(EventType type, const Task& task) const;

  const EngineRuntime& runtime_;
  const RequestResolver& resolver_;
  ChecksumVerifier& verifier_;
  const BatchID batch_;
  const Closure on_progress_;
  const Closure start_driver_;
  const TransportWaitHandler on_wait_;
  /// The tasks' storage. No task ever moves, since transports keep pointers to their routes.
  std::vector<TaskSubmission> submissions_;
  std::vector<Task*> tasks_;
  std::size_t ended_ = 0;
  std::size_t first_unfinished_ = 0;  ///< Every task before this one has ended.
  bool deferred_failover_ = false;
  std::vector<NamedSegmentSubmission*> waiting_calls_;  ///< The calls that have a waiting task.
  std::size_t unfinished_named_ = 0;
  /// Whether a task was retried since the idle sub-batches were last freed.
  bool retried_ = false;
  /// Completions not yet flushed to the counters. It is empty between calls.
  EngineCounters::CompletedTasks uncounted_;
  PeerRef* uncounted_peer_ = nullptr;  ///< The peer in whose queue those tasks still hold slots.
  SubBatches sub_batches_;
};

}  // namespace moonquake
