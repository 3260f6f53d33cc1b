#include "engine/core/batch.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/platform/os/caller_progress.h"
#include "engine/util/backoff.h"

namespace moonquake {
namespace {

// Most calls by name have ended by then, and the driver would only contend with their callers.
constexpr Duration kDriveCallsAfter = std::chrono::milliseconds(10);

// Likewise for so long after a caller's own poll has ended a task.
constexpr Duration kLeaveToCaller = std::chrono::microseconds(500);

constexpr std::size_t kMostTasksToSpinFor = 256;

Failure canceledFailure() { return {FailureReason::kCanceled, "it was cancelled"}; }

OnFault policyFor(Poller poller, const Settings& settings) {
  if (poller == Poller::kMover || settings.failover_on_poll) return OnFault::kFailOver;
  if (poller == Poller::kDriver) {
    return settings.progress_worker ? OnFault::kFailOver : OnFault::kLeaveIfAble;
  }
  return settings.progress_worker ? OnFault::kLeaveIfAble : OnFault::kEnd;
}

/// Of two ends, the one that says more about a batch.
TransferStatusEnum worse(TransferStatusEnum a, TransferStatusEnum b) {
  if (a == b) return a;
  for (const TransferStatusEnum status : {PENDING, FAILED, INVALID, TIMEOUT, CANCELED}) {
    if (a == status || b == status) return status;
  }
  return COMPLETED;
}

/// A failed attempt shows only once the task has ended with it.
TransferStatus shown(const Task& task) {
  return {task.ended() ? task.status.s : PENDING, task.status.transferred_bytes};
}

}  // namespace

Status noSuchBatch(BatchID id) {
  return Status::NotFound(fmt::format("batch {} is unknown: it was freed, or never allocated", id));
}

Batch::Batch(const BatchContext& context, BatchID id, std::size_t capacity, Closure on_progress,
             std::shared_ptr<BellWire> wire)
    : context_(context),
      id_(id),
      capacity_(capacity),
      on_progress_(std::move(on_progress)),
      doorbell_(std::make_shared<Doorbell>(
          id, std::move(wire),
          (context.runtime.settings.progress_worker ? Doorbell::kStep : 0) |
              (on_progress_ ? Doorbell::kTell : 0))),
      tasks_(
          context.runtime, context.resolver, context.transports, context.verifier, id, capacity,
          [bell = doorbell_] { bell->ring(Doorbell::kStep | Doorbell::kTell); },
          [bell = doorbell_] {
            bell->want(Doorbell::kStep);
            bell->ring(Doorbell::kStep);
          },
          [this](const Task& task) {
            const std::shared_ptr<Handle> handle = task.handle->shared_from_this();
            context_.segments.refreshLater(handle, task.deadline,
                                           resumer(handle, task.route.task, task.route.task + 1));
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
    if (Status status = Segments::check(*notification); !status.ok()) return status;
  }
  const Lock lock(mutex_);
  if (Status status = checkOpen(); !status.ok()) return status;
  const std::size_t first = tasks_.size();
  if (requests.size() > capacity_ - first) {
    return Status::TooManyRequests(
        fmt::format("batch {} is full: its capacity is {}, it has {} tasks, and {} more were given",
                    id_, capacity_, first, requests.size()));
  }
  Submission submission;
  if (Status status = context_.resolver.admit(requests, submission); !status.ok()) return status;
  const std::vector<Task>& tasks = submission.tasks;
  TimePoint due = due_;
  for (const Task& task : tasks) due = std::min(due, task.deadline);
  if (!submission.calls.empty()) due = std::min(due, tasks.front().submitted + kDriveCallsAfter);
  due_ = due;

  if (notification != nullptr) {
    announcements_.emplace_back(*notification, first, first + tasks.size());
    doorbell_->want(Doorbell::kStep);  // So that it is sent whether or not anyone polls.
  }
  // Likewise, or a task that has long arrived would be compared only at its deadline.
  if (context_.runtime.settings.verify_checksums) doorbell_->want(Doorbell::kStep);
  const std::size_t ended_before = tasks_.endedCount();
  const bool unresolved = tasks_.append(std::move(submission));
  if (unresolved) refreshHandles(first, tasks_.size());
  if (tasks_.endedCount() != ended_before) {
    announceDue();
    doorbell_->ring(Doorbell::kTell);
  }
  return {};
}

void Batch::refreshHandles(std::size_t first, std::size_t end, const Handle* only) {
  const auto unresolved = [](const Task& task) { return task.phase == Task::Phase::kUnresolved; };
  for (const Target& target : targetsOf(tasks_, first, end, unresolved)) {
    if (only != nullptr && target.handle.get() != only) continue;
    context_.segments.refresh(target.handle, target.deadline, resumer(target.handle, first, end));
  }
}

Segments::RefreshCallback Batch::resumer(std::shared_ptr<Handle> handle, std::size_t first,
                                         std::size_t end) {
  return [weak = weak_from_this(), handle = std::move(handle), first, end](
             const Failure& failure, const Description& seen) {
    const std::shared_ptr<Batch> self = weak.lock();
    if (!self) return;
    const Lock lock(self->mutex_);
    if (self->tasks_.onRefreshed(*handle, first, end, failure, seen)) {
      self->refreshHandles(first, end, handle.get());
    }
    self->announceDue();
    self->doorbell_->ring(Doorbell::kTell);
  };
}

void Batch::pollRange(Poller poller, std::size_t first, std::size_t end, std::size_t enough) {
  const std::size_t ended_before = tasks_.endedCount();
  tasks_.poll(first, end, policyFor(poller, context_.runtime.settings), enough);
  if (poller == Poller::kObserver && tasks_.leftFaulted()) doorbell_->ring(Doorbell::kStep);
  if (tasks_.endedCount() == ended_before) return;
  announceDue();
  if (poller == Poller::kDriver) {
    doorbell_->ring(Doorbell::kTell);
  } else if (tasks_.hasOpenCall() && doorbell_->wants(Doorbell::kStep)) {
    left_to_caller_until_ = context_.runtime.env.now() + kLeaveToCaller;
  }
}

void Batch::announceDue() {
  for (std::size_t index = 0; index < announcements_.size(); ++index) {
    Announcement& announcement = announcements_[index];
    for (const Target& target : announcement.takeDue(tasks_)) {
      if (target.handle->local()) {
        announcement.onAnswer(context_.segments.notifyLocal(announcement.notification()));
        continue;
      }
      auto on_answer = [weak = weak_from_this(), index](const Failure& failure) {
        const std::shared_ptr<Batch> self = weak.lock();
        if (!self) return;
        const Lock lock(self->mutex_);
        self->announcements_[index].onAnswer(failure);
        self->doorbell_->ring(Doorbell::kTell);
      };
      context_.segments.notify(target.handle, announcement.notification(), target.deadline,
                               std::move(on_answer));
    }
  }
}

TransferStatus Batch::summary() const {
  TransferStatus total{COMPLETED, 0};
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    const TransferStatus status = shown(tasks_[i]);
    total = {worse(total.s, status.s), total.transferred_bytes + status.transferred_bytes};
  }
  for (const Announcement& announcement : announcements_) {
    total.s = worse(total.s, announcement.ended() ? statusFor(announcement.failure()) : PENDING);
  }
  return total;
}

Status Batch::poll(Poller poller, TransferStatus& status) {
  const Lock lock(mutex_);
  if (freed_) return noSuchBatch(id_);
  pollRange(poller, 0, tasks_.size());
  status = summary();
  return {};
}

Status Batch::pollTask(std::size_t task, TransferStatus& status) {
  const Lock lock(mutex_);
  if (Status valid = checkTask(task); !valid.ok()) return valid;
  pollRange(Poller::kObserver, task, task + 1);
  status = shown(tasks_[task]);
  return {};
}

Status Batch::pollEach(std::vector<TransferStatus>& statuses) {
  const Lock lock(mutex_);
  pollRange(Poller::kObserver, 0, tasks_.size());
  statuses.resize(tasks_.size());
  for (std::size_t i = 0; i < statuses.size(); ++i) statuses[i] = shown(tasks_[i]);
  return {};
}

void Batch::describe(std::size_t index, TaskReport& report) const {
  const Task& task = tasks_[index];
  report = {
      .peer = task.route.peer->name, .transport = task.transport, .failovers = task.failovers};
  if (!task.ended()) return;
  report.reason = task.failure.reason;
  report.nic = task.failure.nic;
  report.completion_status = task.failure.completion_status;
  report.detail = task.failure.detail;
}

Status Batch::report(std::size_t task, TaskReport& report) {
  const Lock lock(mutex_);
  if (Status valid = checkTask(task); !valid.ok()) return valid;
  describe(task, report);
  return {};
}

std::optional<Status> Batch::wait(TimePoint until) {
  using namespace std::chrono_literals;
  std::uint64_t rings = doorbell_->rings();
  std::optional<Status> result = pollToEnd(SIZE_MAX);
  if (result) return result;

  // A built-in transport rings once for each task that ends, so a poll need find only so many.
  // Polls with no news are for other transports, which may not ring.
  bool late = false;
  const auto look = [&] {
    const std::uint64_t news = doorbell_->rings() - rings;
    rings += news;
    result = pollToEnd(news == 0 ? SIZE_MAX : news);
    late = !result && until != TimePoint::max() && context_.runtime.env.now() >= until;
    return result || late;
  };
  unsigned glances = 0;
  const auto glance = [&] {
    return (doorbell_->rings() != rings || ++glances % 256 == 0) && look();
  };
  thread_local os::WaitStreak streak;
  // To spin, or to wake for each task, pays only for a lone thread whose batch will soon end.
  std::atomic<int>& waiting = context_.waiting_threads;
  const bool few = openTasks() <= kMostTasksToSpinFor;
  const auto alone = [&] { return few && waiting == 1; };
  ++waiting;
  if (streak.begin() && !(alone() && context_.runtime.network.borrowThread(std::cref(glance)))) {
    streak.cut();
  }
  for (Backoff limit(50us, 5ms); !result && !late; limit.grow()) {
    if (alone()) {
      doorbell_->wait(rings, limit.wait());
    } else {
      doorbell_->sleep(rings, 5ms);
    }
    look();
  }
  --waiting;
  streak.end();
  return result;
}

std::size_t Batch::openTasks() {
  const Lock lock(mutex_);
  return tasks_.size() - tasks_.endedCount();
}

std::optional<Status> Batch::pollToEnd(std::size_t enough) {
  const Lock lock(mutex_);
  if (freed_) return noSuchBatch(id_);
  pollRange(Poller::kMover, 0, tasks_.size(), enough);
  if (tasks_.allEnded() && std::ranges::all_of(announcements_, &Announcement::ended)) {
    return outcome();
  }
  return std::nullopt;
}

Status Batch::outcome() const {
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    if (!tasks_[i].failure) continue;
    TaskReport report;
    describe(i, report);
    return {tasks_[i].failure.toStatus().code(), fmt::format("task {}: {}", i, toString(report))};
  }
  for (const Announcement& announcement : announcements_) {
    if (announcement.failure())
      return announcement.failure().toStatus().withContext("notification");
  }
  return {};
}

Status Batch::cancel(std::optional<std::size_t> task) {
  const Lock lock(mutex_);
  if (task) {
    if (Status valid = checkTask(*task); !valid.ok()) return valid;
    tasks_.stop(*task, *task + 1, canceledFailure());
    announceDue();
  } else {
    stopAll(canceledFailure());
  }
  doorbell_->ring(Doorbell::kTell);
  return {};
}

void Batch::stopAll(const Failure& cause) {
  tasks_.stop(0, tasks_.size(), cause);
  for (Announcement& announcement : announcements_) announcement.stop(cause);
}

bool Batch::reclaim() {
  stopAll({FailureReason::kCanceled, "its batch was freed"});
  if (!tasks_.allEnded()) return false;
  tasks_.release();
  return true;
}

bool Batch::free() {
  freed_ = true;
  doorbell_->want(Doorbell::kStep);
  doorbell_->ring(0);  // For a thread that waits on it.
  if (!mutex_.tryLock()) return false;
  const bool reclaimed = reclaim();
  mutex_.unlock();
  return reclaimed;
}

bool Batch::step() {
  if (const TimePoint until = left_to_caller_until_;
      !freed_ && context_.runtime.env.now() < until) {
    due_ = until;
    return false;
  }
  const Lock lock(mutex_);
  bool reclaimed = false;
  if (freed_) {
    reclaimed = reclaim();
  } else {
    if (tasks_.hasOpenCall()) doorbell_->want(Doorbell::kStep);
    pollRange(Poller::kDriver, 0, tasks_.size());
  }
  due_ = tasks_.nextDue();
  return reclaimed;
}

void Batch::tell() {
  if (on_progress_ && !freed_) on_progress_();
}

void Batch::cancelForShutdown() {
  const Lock lock(mutex_);
  closed_ = true;
  stopAll(shutDownFailure());
  if (tasks_.allEnded()) tasks_.release();
}

void Batch::closeForShutdown() {
  const Lock lock(mutex_);
  tasks_.release();
  due_ = TimePoint::max();
  doorbell_->ring(Doorbell::kTell);
}

}  // namespace moonquake
