#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "engine/core/batch_progress_signal.h"
#include "engine/core/callback_queue.h"
#include "engine/core/pending_notification.h"
#include "engine/core/segment_table.h"
#include "engine/core/task_list.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// The engine components that all batches share.
struct BatchContext {
  const EngineRuntime& runtime;
  const RequestResolver& resolver;
  const TransportSet& transports;
  SegmentTable& segments;
  ChecksumVerifier& verifier;
  CallbackQueue& callbacks;
  mutable std::atomic<int> waiting_threads{0};
};

/// Identifies who polls a batch, which decides whether a failed attempt fails over.
enum class PollCaller : std::uint8_t {
  kStatusQuery,   ///< `getTransferStatus`.
  kProgressCall,  ///< `progressBatch`, and the calls that wait.
  kDriver,        ///< The engine's own driver: the progress worker, or a deadline.
};

/// One batch: its tasks, and the notifications that follow them, under one lock. Thread-safe.
class Batch : public std::enable_shared_from_this<Batch> {
 public:
  Batch(const BatchContext& context, BatchID id, std::size_t capacity, Closure on_progress,
        std::shared_ptr<BatchWakeupQueue> queue);

  BatchProgressSignal& progressSignal() { return *progress_signal_; }

  Status submit(const std::vector<Request>& requests, const Notification* notification);
  Status poll(PollCaller caller, TransferStatus& status);
  Status pollTask(std::size_t task, TransferStatus& status);
  Status pollEach(std::vector<TransferStatus>& statuses);
  /// Polls until every task and notification has ended. Returns OK or the first failure, or nullopt
  /// if `until` passes first.
  std::optional<Status> wait(TimePoint until);
  /// Works like `wait`, but never sleeps. A thread that calls it in a tight loop does the network
  /// executor's work, or else yields to it.
  std::optional<Status> tryWait();
  Status report(std::size_t task, TaskReport& report);
  /// Cancels one task, or all of them if `task` is nullopt.
  Status cancel(std::optional<std::size_t> task);

  /// Cancels everything, and frees the sub-batches if it can. Returns false if the batch needs
  /// another `step` before it can be destroyed. It never waits for the lock.
  bool free();
  /// Polls on behalf of the driver. Returns true if the batch has been freed and can be destroyed.
  bool step();
  /// Queues the user's `on_progress` callback, unless it is still queued. The driver calls this.
  void queueCallback();
  /// Returns when the driver must next call `step`, even if nothing signals the batch.
  TimePoint nextDue() const { return next_due_; }

  /// Shutdown calls these two in order, and uninstalls the transports between them.
  void cancelForShutdown();
  void closeForShutdown();

 private:
  Status checkOpen() const REQUIRES(mutex_);
  Status checkTask(std::size_t task) const REQUIRES(mutex_);
  /// Returns a callback that resumes the handle's unresolved tasks in [first, end) after a refresh.
  SegmentTable::RefreshCallback makeRefreshCallback(std::shared_ptr<SegmentHandle> handle,
                                                    std::size_t first, std::size_t end);
  void refreshHandles(std::size_t first, std::size_t end,
                      const SegmentHandle* only_handle = nullptr) REQUIRES(mutex_);
  void pollRange(PollCaller caller, std::size_t first, std::size_t end,
                 std::size_t expected_ends = SIZE_MAX) REQUIRES(mutex_);
  std::size_t unfinishedTasks();
  /// Polls, and returns the result for `wait` if every task and notification has ended.
  std::optional<Status> pollForOutcome(std::size_t expected_ends);
  /// Returns whether every task and notification has ended.
  bool allEnded() const REQUIRES(mutex_);
  Status outcome() const REQUIRES(mutex_);
  void stopAll(const TaskFailure& cause) REQUIRES(mutex_);
  bool reclaim() REQUIRES(mutex_);
  void sendDueNotifications() REQUIRES(mutex_);
  TransferStatus summary() const REQUIRES(mutex_);

  const BatchContext& context_;
  const BatchID id_;
  const std::size_t capacity_;
  const Closure on_progress_;
  const std::shared_ptr<BatchProgressSignal> progress_signal_;
  const GaugeContribution batch_gauge_{context_.runtime.reporter.counters().batches, 1};
  std::atomic<bool> freed_{false};
  std::atomic<bool> callback_queued_{false};
  std::atomic<TimePoint> next_due_{TimePoint::max()};
  std::atomic<TimePoint> driver_paused_until_{TimePoint::min()};

  Mutex mutex_;
  bool closed_ GUARDED_BY(mutex_) = false;
  std::size_t ended_at_last_step_ GUARDED_BY(mutex_) = 0;
  TaskList tasks_ GUARDED_BY(mutex_);
  std::vector<PendingNotification> notifications_ GUARDED_BY(mutex_);
  std::size_t first_unsent_ GUARDED_BY(mutex_) = 0;  ///< No earlier notification waits for tasks.
};

Status noSuchBatch(BatchID id);

}  // namespace moonquake
