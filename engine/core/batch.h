#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "engine/core/batch_notifier.h"
#include "engine/core/pending_notification.h"
#include "engine/core/segment_table.h"
#include "engine/core/task_list.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// What all of an engine's batches work with.
struct BatchContext {
  const Runtime& runtime;
  const Resolver& resolver;
  const TransportSet& transports;
  Segments& segments;
  Verifier& verifier;
  mutable std::atomic<int> waiting_threads{0};
};

/// Who is polling, which decides what becomes of a failed attempt.
enum class Poller : std::uint8_t {
  kObserver,  ///< getTransferStatus
  kMover,     ///< progressBatch, and the calls that wait
  kDriver,    ///< The engine itself: the progress worker, or a deadline.
};

/// Tasks, and the notifications that follow them, under one lock. Thread-safe.
class Batch : public std::enable_shared_from_this<Batch> {
 public:
  Batch(const BatchContext& context, BatchID id, std::size_t capacity, Closure on_progress,
        std::shared_ptr<BellWire> wire);

  Doorbell& doorbell() { return *doorbell_; }

  Status submit(const std::vector<Request>& requests, const Notification* notification);
  Status poll(Poller poller, TransferStatus& status);
  Status pollTask(std::size_t task, TransferStatus& status);
  Status pollEach(std::vector<TransferStatus>& statuses);
  /// Polls until every task and notification has ended. Returns OK or the first failure, or
  /// nothing if `until` comes first.
  std::optional<Status> wait(TimePoint until);
  Status report(std::size_t task, TaskReport& report);
  /// One task, or all.
  Status cancel(std::optional<std::size_t> task);

  /// Cancels everything, and lets go of the transports if it can. False if it must be stepped again
  /// before it can be dropped. It never waits for the lock.
  bool free();
  /// For the driver: polls, and returns whether the batch is freed and can be dropped.
  bool step();
  /// For the driver: runs the user's callback.
  void tell();
  /// When it next needs a step that nothing else may prompt.
  TimePoint due() const { return due_; }

  /// Shutting down has two steps, between which the transports are uninstalled.
  void cancelForShutdown();
  void closeForShutdown();

 private:
  Status checkOpen() const REQUIRES(mutex_);
  Status checkTask(std::size_t task) const REQUIRES(mutex_);
  /// Goes on with the unresolved tasks of that handle, among those from `first` to before `end`.
  Segments::RefreshCallback resumer(std::shared_ptr<Handle> handle, std::size_t first,
                                    std::size_t end);
  void refreshHandles(std::size_t first, std::size_t end, const Handle* only = nullptr)
      REQUIRES(mutex_);
  void pollRange(Poller poller, std::size_t first, std::size_t end, std::size_t enough = SIZE_MAX)
      REQUIRES(mutex_);
  std::size_t openTasks();
  /// What `wait` returns, if everything has ended.
  std::optional<Status> pollToEnd(std::size_t enough);
  Status outcome() const REQUIRES(mutex_);
  void stopAll(const Failure& cause) REQUIRES(mutex_);
  bool reclaim() REQUIRES(mutex_);
  void announceDue() REQUIRES(mutex_);
  TransferStatus summary() const REQUIRES(mutex_);
  void describe(std::size_t task, TaskReport& report) const REQUIRES(mutex_);

  const BatchContext& context_;
  const BatchID id_;
  const std::size_t capacity_;
  const Closure on_progress_;
  const std::shared_ptr<Doorbell> doorbell_;
  const Share counted_{context_.runtime.reporter.counters().batches, 1};
  std::atomic<bool> freed_{false};
  std::atomic<TimePoint> due_{TimePoint::max()};
  std::atomic<TimePoint> left_to_caller_until_{TimePoint::min()};

  Mutex mutex_;
  bool closed_ GUARDED_BY(mutex_) = false;
  TaskList tasks_ GUARDED_BY(mutex_);
  std::vector<Announcement> announcements_ GUARDED_BY(mutex_);
};

Status noSuchBatch(BatchID id);

}  // namespace moonquake
