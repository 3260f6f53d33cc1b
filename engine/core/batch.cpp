#include "engine/core/batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <thread>
#include <utility>

#include "engine/platform/os/caller_progress.h"
#include "engine/util/backoff.h"

namespace moonquake {
namespace {

// The driver first polls a call on a named segment after this delay. Most calls have ended by then,
// and polling sooner would only contend with their callers.
constexpr Duration kDriverStartDelay = std::chrono::milliseconds(10);

// For the same reason, the driver pauses this long after a caller's own poll has ended a task.
constexpr Duration kDriverPause = std::chrono::microseconds(500);

// A step visits every unfinished run, and would otherwise be repeated for each signal. So after a
// long one the driver pauses for several times what it cost.
constexpr std::size_t kMaxRunsWithoutPause = 1024;
constexpr Duration kPauseForEachRun = std::chrono::nanoseconds(500);
constexpr Duration kMaxPause = std::chrono::milliseconds(20);

constexpr std::size_t kMaxTasksForSpinning = 256;

TaskFailure canceledFailure() { return {FailureReason::kCanceled, "it was cancelled"}; }

FailoverPolicy policyFor(PollCaller caller, const EngineSettings& settings) {
  if (caller == PollCaller::kProgressCall || settings.failover_on_poll)
    return FailoverPolicy::kFailOver;
  if (caller == PollCaller::kDriver) {
    return settings.progress_worker ? FailoverPolicy::kFailOver : FailoverPolicy::kDefer;
  }
  return settings.progress_worker ? FailoverPolicy::kDefer : FailoverPolicy::kEnd;
}

/// Returns whichever of two task statuses takes precedence in the batch's status.
TransferStatusEnum worseStatus(TransferStatusEnum a, TransferStatusEnum b) {
  if (a == b) return a;
  for (const TransferStatusEnum status : {PENDING, FAILED, INVALID, TIMEOUT, CANCELED}) {
    if (a == status || b == status) return status;
  }
  return COMPLETED;
}

/// Returns the status that the user sees. A failed attempt is hidden unless it ends the task.
TransferStatus visibleStatus(const TaskRun& run, std::size_t task) {
  if (run.completed()) return {COMPLETED, run.requests[task - run.first].length};
  return {run.ended() ? run.status.s : PENDING,
          task == run.first ? run.status.transferred_bytes : 0};
}

TaskReport reportOf(const TaskRun& run) {
  TaskReport report{
      .peer = run.route.peer->name, .transport = run.transport, .failovers = run.failovers};
  if (!run.ended()) return report;
  report.reason = run.failure.reason;
  report.nic = run.failure.nic;
  report.completion_status = run.failure.completion_status;
  report.detail = run.failure.detail;
  return report;
}

}  // namespace

Status noSuchBatch(BatchID id) {
  return Status::NotFound(fmt::format("batch {} is unknown: it was freed, or never allocated", id));
}

Batch::Batch(const BatchContext& context, BatchID id, std::size_t capacity, Closure on_progress,
             std::shared_ptr<BatchWakeupQueue> queue)
    : context_(context),
      id_(id),
      capacity_(capacity),
      on_progress_(std::move(on_progress)),
      progress_signal_(std::make_shared<BatchProgressSignal>(
          id, std::move(queue),
          (context.runtime.settings.progress_worker ? BatchProgressSignal::kPoll : 0) |
              (on_progress_ ? BatchProgressSignal::kCallback : 0))),
      tasks_(context.runtime, context.resolver, context.transports, context.verifier, id, capacity,
             *progress_signal_, [this](const TaskRun& run) {
               context_.segments.refreshLater(
                   run.handle, run.deadline(),
                   makeRefreshCallback(run.handle, run.first, run.end()));
             }) {}

Status Batch::checkOpen() const {
  if (freed_) return noSuchBatch(id_);
  return closed_ ? shutDownFailure().toStatus() : Status();
}

Status Batch::checkTask(std::size_t task) const {
  if (task < tasks_.size()) return {};
  return Status::InvalidArgument(
      fmt::format("batch {} has no task {}: it has {} tasks", id_, task, tasks_.size()));
}

Status Batch::submit(const std::vector<Request>& requests, const Notification* notification) {
  if (notification != nullptr) {
    if (requests.empty())
      return Status::InvalidArgument("a notification needs a request to follow");
    if (Status status = SegmentTable::checkNotification(*notification); !status.ok()) return status;
  }
  const MutexLock lock(mutex_);
  if (Status status = checkOpen(); !status.ok()) return status;
  const std::size_t first = tasks_.size();
  if (requests.size() > capacity_ - first) {
    return Status::TooManyRequests(
        fmt::format("batch {} is full: its capacity is {}, it has {} tasks, and {} more were given",
                    id_, capacity_, first, requests.size()));
  }
  TaskSubmission submission;
  if (Status status = context_.resolver.makeTasks(requests, first, submission); !status.ok())
    return status;
  TimePoint due = next_due_;
  for (TaskRun* run = submission.runs.front(); run != nullptr; run = run->next) {
    due = std::min(due, run->deadline());
    if (run->call != nullptr) due = std::min(due, run->submitted + kDriverStartDelay);
    run->notifies = notification != nullptr;
  }
  next_due_ = due;

  if (notification != nullptr) {
    notifications_.emplace_back(*notification, first, first + requests.size());
    // The driver polls, so that the notification is sent even if the user does not.
    progress_signal_->enable(BatchProgressSignal::kPoll);
  }
  // Without the driver's polls, a task that finished long ago would be verified only at its
  // deadline.
  if (context_.runtime.settings.verify_checksums)
    progress_signal_->enable(BatchProgressSignal::kPoll);
  const std::size_t ended_before = tasks_.endedCount();
  const bool unresolved = tasks_.append(std::move(submission));
  if (unresolved) refreshHandles(first, tasks_.size());
  if (tasks_.endedCount() != ended_before) {
    sendDueNotifications();
    progress_signal_->signal(BatchProgressSignal::kCallback);
  }
  return {};
}

void Batch::refreshHandles(std::size_t first, std::size_t end, const SegmentHandle* only_handle) {
  const auto unresolved = [](const TaskRun& run) {
    return run.phase == TaskRun::Phase::kUnresolved;
  };
  for (const HandleDeadline& target : distinctHandles(tasks_, first, end, unresolved)) {
    if (only_handle != nullptr && target.handle.get() != only_handle) continue;
    context_.segments.refresh(target.handle, target.deadline,
                              makeRefreshCallback(target.handle, first, end));
  }
}

SegmentTable::RefreshCallback Batch::makeRefreshCallback(std::shared_ptr<SegmentHandle> handle,
                                                         std::size_t first, std::size_t end) {
  return [weak = weak_from_this(), handle = std::move(handle), first, end](
             const TaskFailure& failure, const SegmentDescription& description) {
    const std::shared_ptr<Batch> self = weak.lock();
    if (!self) return;
    const MutexLock lock(self->mutex_);
    if (self->tasks_.onRefreshed(*handle, first, end, failure, description)) {
      self->refreshHandles(first, end, handle.get());
    }
    self->sendDueNotifications();
    self->progress_signal_->signal(BatchProgressSignal::kCallback);
  };
}

void Batch::pollRange(PollCaller caller, std::size_t first, std::size_t end,
                      std::size_t expected_ends) {
  const std::size_t ended_before = tasks_.endedCount();
  tasks_.poll(first, end, policyFor(caller, context_.runtime.settings), expected_ends);
  if (caller == PollCaller::kStatusQuery && tasks_.deferredFailover())
    progress_signal_->signal(BatchProgressSignal::kPoll);
  if (tasks_.endedCount() == ended_before) return;
  sendDueNotifications();
  if (caller != PollCaller::kDriver && tasks_.hasUnfinishedCall() &&
      progress_signal_->isEnabled(BatchProgressSignal::kPoll)) {
    driver_paused_until_ = context_.runtime.env.now() + kDriverPause;
  }
}

void Batch::sendDueNotifications() {
  while (first_unsent_ < notifications_.size() && !notifications_[first_unsent_].unsent())
    ++first_unsent_;
  for (std::size_t index = first_unsent_; index < notifications_.size(); ++index) {
    PendingNotification& pending = notifications_[index];
    if (pending.firstTask() >= tasks_.endedLimit()) break;
    for (const HandleDeadline& target : pending.takeDueTargets(tasks_)) {
      if (target.handle->local()) {
        pending.onReply(context_.segments.notifyLocal(pending.notification()));
        continue;
      }
      auto on_reply = [weak = weak_from_this(), index,
                       sent_at = context_.runtime.env.now()](const TaskFailure& failure) {
        const std::shared_ptr<Batch> self = weak.lock();
        if (!self) return;
        const MutexLock lock(self->mutex_);
        self->notifications_[index].onReply(failure);
        self->notifications_[index].recordOutcomes(self->tasks_, sent_at);
        self->progress_signal_->signal(BatchProgressSignal::kCallback);
      };
      context_.segments.notify(target.handle, pending.notification(), target.deadline,
                               std::move(on_reply));
    }
  }
}

TransferStatus Batch::summary() const {
  TransferStatus total{COMPLETED, 0};
  for (const TaskRun* run = tasks_.find(0); run != nullptr; run = run->next) {
    total.s = worseStatus(total.s, visibleStatus(*run, run->first).s);
    total.transferred_bytes += run->completed() ? run->bytes : run->status.transferred_bytes;
  }
  for (const PendingNotification& pending : notifications_) {
    total.s = worseStatus(total.s, pending.ended() ? statusFor(pending.failure()) : PENDING);
  }
  return total;
}

Status Batch::poll(PollCaller caller, TransferStatus& status) {
  const MutexLock lock(mutex_);
  if (freed_) return noSuchBatch(id_);
  pollRange(caller, 0, tasks_.size());
  status = summary();
  return {};
}

Status Batch::pollTask(std::size_t task, TransferStatus& status) {
  const MutexLock lock(mutex_);
  if (Status valid = checkTask(task); !valid.ok()) return valid;
  pollRange(PollCaller::kStatusQuery, task, task + 1);
  status = visibleStatus(*tasks_.find(task), task);
  return {};
}

Status Batch::pollEach(std::vector<TransferStatus>& statuses) {
  const MutexLock lock(mutex_);
  pollRange(PollCaller::kStatusQuery, 0, tasks_.size());
  statuses.resize(tasks_.size());
  for (const TaskRun* run = tasks_.find(0); run != nullptr; run = run->next) {
    for (std::size_t i = run->first; i < run->end(); ++i) statuses[i] = visibleStatus(*run, i);
  }
  return {};
}

Status Batch::report(std::size_t task, TaskReport& report) {
  const MutexLock lock(mutex_);
  if (Status valid = checkTask(task); !valid.ok()) return valid;
  report = reportOf(*tasks_.find(task));
  return {};
}

std::optional<Status> Batch::wait(TimePoint until) {
  using namespace std::chrono_literals;
  std::uint64_t seen_signals = progress_signal_->signalCount();
  std::optional<Status> result = pollForOutcome(SIZE_MAX);
  if (result) return result;

  // A built-in transport signals at least once for each run of tasks that ends, so a poll can stop
  // after it has found that many. The polls without a signal are for other transports, which may
  // never signal.
  bool timed_out = false;
  const auto poll_once = [&] {
    const std::uint64_t new_signals = progress_signal_->signalCount() - seen_signals;
    seen_signals += new_signals;
    result = pollForOutcome(new_signals == 0 ? SIZE_MAX : new_signals);
    timed_out = !result && until != TimePoint::max() && context_.runtime.env.now() >= until;
    return result || timed_out;
  };
  unsigned spins = 0;
  const auto poll_if_signalled = [&] {
    return (progress_signal_->signalCount() != seen_signals || ++spins % 256 == 0) && poll_once();
  };
  thread_local os::BackToBackWaitCounter recent_waits;
  // Spinning, or waking for each task, pays off only for a single waiter whose batch will soon end.
  std::atomic<int>& waiting = context_.waiting_threads;
  const bool few_tasks = unfinishedTasks() <= kMaxTasksForSpinning;
  const auto may_spin = [&] { return few_tasks && waiting == 1; };
  ++waiting;
  if (recent_waits.begin() &&
      !(may_spin() && context_.runtime.network.borrowThread(std::cref(poll_if_signalled)))) {
    recent_waits.reset();
  }
  for (Backoff backoff(50us, 5ms); !result && !timed_out; backoff.grow()) {
    if (may_spin()) {
      progress_signal_->wait(seen_signals, backoff.delay());
    } else {
      progress_signal_->sleep(seen_signals, 5ms);
    }
    poll_once();
  }
  --waiting;
  recent_waits.end();
  return result;
}

std::optional<Status> Batch::tryWait() {
  using Clock = os::BusyPollDetector::Clock;
  thread_local os::BusyPollDetector recent_polls;
  const Clock::time_point start = Clock::now();
  const bool spinning = recent_polls.begin(id_, start);
  const std::uint64_t seen_signals = progress_signal_->signalCount();
  const auto signalled = [&] { return progress_signal_->signalCount() != seen_signals; };
  std::optional<Status> result = pollForOutcome(SIZE_MAX);
  if (result || !spinning) return result;

  const auto done = [&] {
    return signalled() || Clock::now() - start > os::BusyPollDetector::kSlice;
  };
  if (!recent_polls.sustained() || !context_.runtime.network.borrowThread(std::cref(done)))
    std::this_thread::yield();
  recent_polls.end(Clock::now());
  return signalled() ? pollForOutcome(SIZE_MAX) : std::nullopt;
}

std::size_t Batch::unfinishedTasks() {
  const MutexLock lock(mutex_);
  return tasks_.size() - tasks_.endedCount();
}

std::optional<Status> Batch::pollForOutcome(std::size_t expected_ends) {
  const MutexLock lock(mutex_);
  if (freed_) return noSuchBatch(id_);
  pollRange(PollCaller::kProgressCall, 0, tasks_.size(), expected_ends);
  return allEnded() ? std::optional(outcome()) : std::nullopt;
}

bool Batch::allEnded() const {
  // The last one is the likeliest to be outstanding.
  return tasks_.allEnded() && std::all_of(notifications_.rbegin(), notifications_.rend(),
                                          std::mem_fn(&PendingNotification::ended));
}

Status Batch::outcome() const {
  for (const TaskRun* run = tasks_.find(0); run != nullptr; run = run->next) {
    if (!run->failure) continue;
    return {run->failure.toStatus().code(),
            fmt::format("task {}: {}", run->first, toString(reportOf(*run)))};
  }
  for (const PendingNotification& pending : notifications_) {
    if (pending.failure()) return pending.failure().toStatus().withContext("notification");
  }
  return {};
}

Status Batch::cancel(std::optional<std::size_t> task) {
  const MutexLock lock(mutex_);
  if (task) {
    if (Status valid = checkTask(*task); !valid.ok()) return valid;
    tasks_.stop(*task, *task + 1, canceledFailure());
    sendDueNotifications();
  } else {
    stopAll(canceledFailure());
  }
  progress_signal_->signal(BatchProgressSignal::kCallback);
  return {};
}

void Batch::stopAll(const TaskFailure& cause) {
  tasks_.stop(0, tasks_.size(), cause);
  for (PendingNotification& pending : notifications_) pending.stop(cause);
}

bool Batch::reclaim() {
  if (!allEnded()) stopAll({FailureReason::kCanceled, "its batch was freed"});
  if (!tasks_.allEnded()) return false;
  tasks_.release();
  return true;
}

bool Batch::free() {
  freed_ = true;
  progress_signal_->enable(BatchProgressSignal::kPoll);
  progress_signal_->signal(0);  // This wakes any thread that waits for the batch.
  if (!mutex_.tryLock()) return false;
  const bool reclaimed = reclaim();
  mutex_.unlock();
  return reclaimed;
}

bool Batch::step() {
  if (const TimePoint until = driver_paused_until_; !freed_ && context_.runtime.env.now() < until) {
    next_due_ = until;
    return false;
  }
  const MutexLock lock(mutex_);
  bool reclaimed = false;
  if (freed_) {
    reclaimed = reclaim();
  } else {
    if (tasks_.hasUnfinishedCall()) progress_signal_->enable(BatchProgressSignal::kPoll);
    pollRange(PollCaller::kDriver, 0, tasks_.size());
    if (const std::size_t runs = tasks_.polledRuns(); runs > kMaxRunsWithoutPause) {
      driver_paused_until_ =
          context_.runtime.env.now() + std::min<Duration>(runs * kPauseForEachRun, kMaxPause);
    }
    // Another thread's poll may have ended a task first, unseen by one that waits for the callback.
    if (std::exchange(ended_at_last_step_, tasks_.endedCount()) != tasks_.endedCount())
      progress_signal_->signal(BatchProgressSignal::kCallback);
  }
  next_due_ = tasks_.nextDue();
  return reclaimed;
}

void Batch::queueCallback() {
  if (!on_progress_ || freed_ || callback_queued_.exchange(true)) return;
  context_.callbacks.post([weak = weak_from_this()] {
    const std::shared_ptr<Batch> self = weak.lock();
    if (!self) return;
    self->callback_queued_ = false;
    if (!self->freed_) self->on_progress_();
  });
}

void Batch::cancelForShutdown() {
  const MutexLock lock(mutex_);
  closed_ = true;
  stopAll(shutDownFailure());
  if (tasks_.allEnded()) tasks_.release();
}

void Batch::closeForShutdown() {
  const MutexLock lock(mutex_);
  tasks_.release();
  next_due_ = TimePoint::max();
  progress_signal_->signal(BatchProgressSignal::kCallback);
}

}  // namespace moonquake
