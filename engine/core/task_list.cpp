#include "engine/core/task_list.h"

#include <algorithm>

#include "engine/core/failover.h"
#include "engine/core/named_segment_submission.h"

namespace moonquake {
namespace {

using Phase = Task::Phase;

// The poll period for a task that is being aborted, since a transport may be slow to stop it and
// never signal.
constexpr Duration kStopPollPeriod = std::chrono::milliseconds(20);
// The poll period for a call on a named segment, since a transport may not signal when a task ends.
constexpr Duration kCallPollPeriod = std::chrono::milliseconds(100);
// Tasks end roughly in order, so a poll after a signal need not look far past the last one that
// ended.
constexpr std::size_t kLookAhead = 512;

}  // namespace

bool TaskList::append(TaskSubmission submission) {
  auto& [tasks, calls] = submissions_.emplace_back(std::move(submission));
  std::vector<Task*> ready;
  if (calls.empty()) ready.reserve(tasks.size());
  runtime_.reporter.counters().submitted_tasks += tasks.size();
  const std::size_t first = tasks_.size();
  if (first == 0) tasks_.reserve(tasks.size());
  for (Task& task : tasks) {
    task.route.batch = batch_;
    task.route.task = tasks_.size();
    tasks_.push_back(&task);
    if (task.call != nullptr) {
      task.call->add(task);
      ++unfinished_named_;
    } else if (task.failure) {
      end(task, task.failure);
    } else if (task.request.length == 0) {
      completeEmpty(task);
    } else if (task.phase == Phase::kReady) {
      start(task, ready);
    }
  }
  dispatch(std::move(ready));
  for (const auto& [id, call] : calls) waiting_calls_.push_back(call.get());
  advanceCalls();
  if (!calls.empty() && !waiting_calls_.empty()) start_driver_();
  return std::ranges::any_of(std::span(tasks_).subspan(first),
                             [](const Task* task) { return task->phase == Phase::kUnresolved; });
}

void TaskList::completeEmpty(Task& task) {
  runtime_.reporter.counters().countCompleted({.opcode = task.request.opcode, .tasks = 1});
  RequestResolver::releaseQueueSlots(*task.route.peer, 1);
  markEnded(task, COMPLETED);
}

void TaskList::advanceCalls() {
  while (!waiting_calls_.empty()) {
    const TimePoint now = runtime_.env.now();
    NamedSegmentSubmission::TaskDecisions steps;
    for (NamedSegmentSubmission* call : waiting_calls_) call->advance(now, start_driver_, steps);
    std::erase_if(waiting_calls_,
                  [](const NamedSegmentSubmission* call) { return !call->hasWaiting(); });
    for (auto& [task, failure] : steps.failed) end(*task, std::move(failure));
    if (steps.started.empty()) return;

    // Each attempt takes up an entry in a sub-batch, and a call may make hundreds of attempts.
    if (std::exchange(retried_, false))
      sub_batches_.releaseIdle(std::span(tasks_).subspan(first_unfinished_));
    std::vector<Task*> ready;
    ready.reserve(steps.started.size());
    for (Task* task : steps.started) {
      if (task->request.length == 0) {
        completeEmpty(*task);
      } else {
        start(*task, ready);
      }
    }
    dispatch(std::move(ready));
  }
}

bool TaskList::retry(Task& task) {
  NamedSegmentSubmission& call = *task.call;
  const bool listed = call.hasWaiting();
  if (!call.requeue(task, runtime_.env.now())) return false;
  if (!listed) waiting_calls_.push_back(&call);
  // The metrics count a retry as one failed task and one new submission.
  emit(EventType::kTaskFailed, task);
  ++runtime_.reporter.counters().submitted_tasks;
  task.phase = Phase::kWaiting;
  task.status = {PENDING, 0};
  task.failure = {};
  task.transport = task.started_on = task.left_for_speed = UNSPEC;
  task.handover.reset();
  task.finished_bytes = task.route.failed_on = 0;
  task.failovers = task.failovers_spent = task.route.moves = task.route.corrupt_attempts = 0;
  retried_ = true;
  start_driver_();
  return true;
}

std::size_t TaskList::nextIndex(std::size_t index) const {
  const Task& task = *tasks_[index];
  return task.phase == Phase::kWaiting ? task.call->skipFrom(index) : index + 1;
}

bool TaskList::onRefreshed(const SegmentHandle& handle, std::size_t first, std::size_t end_index,
                           const TaskFailure& failure, const SegmentDescription& description) {
  std::vector<Task*> ready;
  bool uncertain = false;
  for (std::size_t i = first; i < end_index; ++i) {
    Task& task = *tasks_[i];
    if (task.phase != Phase::kUnresolved || task.handle != &handle) continue;
    if (TaskFailure cause = failure ? failure : resolver_.resolveAfterRefresh(task, description)) {
      end(task, std::move(cause));
    } else if (task.phase == Phase::kUnresolved) {
      uncertain = true;
    } else {
      start(task, ready);
    }
  }
  dispatch(std::move(ready));
  return uncertain;
}

void TaskList::start(Task& task, std::vector<Task*>& ready) {
  const TransportType first = firstTransport(runtime_.settings, task);
  if (first != UNSPEC) {
    assignTransport(task, first);
    return ready.push_back(&task);
  }
  if (task.future_candidates != 0) return awaitTransport(task);
  end(task, {FailureReason::kNoTransport, "no transport serves both buffers"});
}

void TaskList::awaitTransport(Task& task) {
  task.phase = Phase::kUnresolved;
  task.failure = {};
  on_wait_(task);
}

void TaskList::dispatch(std::vector<Task*> ready) {
  // The loop terminates because a task enters another round only by using up a failover, by
  // leaving a transport that is down for one that is not, or by its first move for speed.
  while (!ready.empty()) {
    const TimePoint now = runtime_.env.now();
    TransportMask wanted = 0;
    for (const Task* task : ready) wanted |= maskOf(task->transport);
    for (const TransportType type : runtime_.settings.transport_order) {
      if ((wanted & maskOf(type)) == 0) continue;
      std::vector<Task*> group;
      group.reserve(ready.size());
      for (Task* task : ready) {
        if (task->transport != type) continue;
        setAlternatives(runtime_.settings, *task);
        task->route.started = now;
        task->merge_aborted = false;
        if (passBy(runtime_.settings, *task)) continue;
        if (task->started_on == UNSPEC) task->started_on = type;
        group.push_back(task);
      }
      if (!group.empty()) sub_batches_.submit(type, group, runtime_.settings.merge_requests);
    }
    std::erase_if(ready, [this](Task* t) { return t->phase == Phase::kRunning || !failOver(*t); });
  }
}

bool TaskList::failOver(Task& task) {
  const TransportType next = nextTransport(runtime_.settings, task);
  if (next == UNSPEC) {
    const bool no_path = task.failure.reason == FailureReason::kUnreachable;
    if (no_path && (fallbacksOf(runtime_.settings, task) & task.future_candidates) != 0) {
      awaitTransport(task);
    } else {
      end(task, task.status.s);
    }
    return false;
  }
  if (!resolver_.stillRegistered(task)) {
    end(task, unregisteredFailure());
    return false;
  }
  assignTransport(task, next);
  return true;
}

void TaskList::assignTransport(Task& task, TransportType transport) {
  if (task.transport != UNSPEC && task.transport != transport) {
    emit(EventType::kFailover, task);
    ++task.failovers;
    if (!task.handover && !isMoveForSpeed(task, transport)) ++task.failovers_spent;
    const bool for_speed = task.handover && task.handover->to == transport;
    if (for_speed) ++task.route.moves;
    task.left_for_speed = for_speed ? task.transport : UNSPEC;
    task.route.corrupt_attempts = 0;
  }
  task.handover.reset();
  task.transport = transport;
  task.phase = Phase::kReady;
}

void TaskList::poll(std::size_t first, std::size_t end_index, FailoverPolicy policy,
                    std::size_t expected_ends) {
  const TimePoint now = runtime_.env.now();
  std::vector<Task*> ready;
  deferred_failover_ = false;
  const std::size_t look_ahead = expected_ends == SIZE_MAX ? SIZE_MAX : kLookAhead;
  std::size_t running_in_a_row = 0;
  for (std::size_t i = std::max(first, first_unfinished_); i < end_index; i = nextIndex(i)) {
    Task& task = *tasks_[i];
    const bool was_running = task.phase == Phase::kRunning;
    updateStatus(task, now);
    running_in_a_row = task.phase == Phase::kRunning ? running_in_a_row + 1 : 0;
    if (running_in_a_row > (expected_ends == 0 ? 0 : look_ahead)) break;
    if (was_running && task.phase != Phase::kRunning && expected_ends > 0) --expected_ends;
    if (task.ended() || task.phase == Phase::kWaiting) continue;
    const bool expired = now >= task.deadline;
    if (task.phase != Phase::kAttemptFailed) {
      if (expired) stop(task, {FailureReason::kTimeout, "its deadline passed"});
      if (!task.stop_reason && !resolver_.stillRegistered(task)) stop(task, unregisteredFailure());
      continue;
    }
    // Retrying on the same transport is not a failover, so any poll may do it. A task on a named
    // segment fails over whoever polls.
    const TransportType next = nextTransport(runtime_.settings, task);
    const bool moves = isMoveForSpeed(task, next);
    const bool always_retry = next == task.transport || task.call != nullptr || moves;
    const FailoverPolicy action = always_retry ? FailoverPolicy::kFailOver : policy;
    if (expired && moves) {
      end(task, timeoutFailure());
    } else if (expired || action == FailoverPolicy::kEnd) {
      end(task, task.status.s);
    } else if (action == FailoverPolicy::kDefer && next != UNSPEC) {
      deferred_failover_ = true;
    } else if (failOver(task)) {
      ready.push_back(&task);
    }
  }
  flushCompleted();
  dispatch(std::move(ready));
  advanceCalls();
}

void TaskList::updateStatus(Task& task, TimePoint now) {
  if (task.phase == Phase::kVerifying) return updateComparison(task, now);
  if (task.phase != Phase::kRunning) return;
  SubBatches::poll(task);
  if (task.status.s == PENDING) return;
  if (task.status.s == COMPLETED && !runtime_.settings.verify_checksums) return complete(task, now);
  if (task.stop_reason) return end(task, task.stop_reason);
  if (task.phase == Phase::kAttemptFailed) return;
  task.phase = Phase::kVerifying;
  task.comparison = verifier_.start(task, on_progress_);
}

void TaskList::updateComparison(Task& task, TimePoint now) {
  std::optional<TaskFailure> outcome = task.comparison->outcome();
  if (!outcome) return;
  task.comparison.reset();
  if (!*outcome) return complete(task, now);
  if (outcome->reason != FailureReason::kCorrupt) return end(task, std::move(*outcome));
  ++task.route.corrupt_attempts;
  task.finished_bytes = 0;
  failAttempt(task, FAILED, std::move(*outcome));
}

void TaskList::complete(Task& task, TimePoint now) {
  const Duration latency = now - task.submitted;
  if (task.transport != uncounted_.transport || task.request.opcode != uncounted_.opcode ||
      latency != uncounted_.latency || task.route.peer != uncounted_peer_) {
    flushCompleted();
    uncounted_peer_ = task.route.peer;
    uncounted_ = {task.transport, task.request.opcode, latency};
  }
  ++uncounted_.tasks;
  uncounted_.bytes += task.request.length;
  // A task can complete while it drains after its deadline, but that is luck.
  const bool late = task.stop_reason.reason == FailureReason::kTimeout;
  if (late || !task.notifies) recordOutcome(task, late);
  markEnded(task, COMPLETED);
}

void TaskList::flushCompleted() {
  if (uncounted_.tasks == 0) return;
  runtime_.reporter.counters().countCompleted(uncounted_);
  RequestResolver::releaseQueueSlots(*uncounted_peer_, uncounted_.tasks);
  uncounted_.tasks = uncounted_.bytes = 0;
}

void TaskList::stop(std::size_t first, std::size_t end_index, const TaskFailure& cause) {
  const TimePoint now = runtime_.env.now();
  for (std::size_t i = std::max(first, first_unfinished_); i < end_index; ++i) {
    updateStatus(*tasks_[i], now);  // The task may have finished since the last poll.
    stop(*tasks_[i], cause);
  }
  flushCompleted();
}

void TaskList::stop(Task& task, const TaskFailure& cause) {
  if (task.ended() || task.stop_reason) return;
  task.stop_reason = cause;
  if (task.phase != Phase::kRunning || SubBatches::abort(task)) end(task, task.stop_reason);
}

TimePoint TaskList::nextDue() const {
  const TimePoint now = runtime_.env.now();
  const TimePoint soon = now + kStopPollPeriod;
  TimePoint due = hasUnfinishedCall() ? now + kCallPollPeriod : TimePoint::max();
  for (const NamedSegmentSubmission* call : waiting_calls_) due = std::min(due, call->nextDue());
  for (std::size_t i = first_unfinished_; i < tasks_.size(); i = nextIndex(i)) {
    const Task& task = *tasks_[i];
    if (!task.ended()) due = std::min(due, task.stop_reason ? soon : task.deadline);
  }
  return due;
}

void TaskList::release() {
  stop(0, size(), shutDownFailure());
  for (Task* task : tasks_) {
    if (!task->ended()) end(*task, task->stop_reason);
  }
  sub_batches_.release();
}

void TaskList::end(Task& task, TaskFailure failure) {
  task.failure = std::move(failure);
  end(task, statusFor(task.failure));
}

void TaskList::end(Task& task, TransferStatusEnum status) {
  task.status.s = status;
  if (task.phase != Phase::kWaiting && task.phase != Phase::kRejected) {
    RequestResolver::releaseQueueSlots(*task.route.peer, 1);
    if (status == TIMEOUT) recordOutcome(task, true);
    if (task.call != nullptr && retry(task)) return;
  }
  markEnded(task, task.status.s);
}

void TaskList::markEnded(Task& task, TransferStatusEnum status) {
  if (task.comparison) std::exchange(task.comparison, nullptr)->cancel();
  task.phase = Phase::kEnded;
  task.status.s = status;
  if (task.call != nullptr) --unfinished_named_;
  if (status == COMPLETED) {
    task.status.transferred_bytes = task.request.length;
    if (task.call != nullptr) task.call->onCompleted();
  } else {
    emit(EventType::kTaskFailed, task);
  }
  ++ended_;
  while (first_unfinished_ < tasks_.size() && tasks_[first_unfinished_]->ended())
    ++first_unfinished_;
}

void TaskList::emit(EventType type, const Task& task) const {
  runtime_.reporter.emit({.type = type,
                          .peer = task.route.peer->name,
                          .transport = task.transport,
                          .nic = type == EventType::kFailover ? -1 : task.failure.nic,
                          .batch = batch_,
                          .task = task.route.task,
                          .reason = task.failure.reason,
                          .detail = task.failure.detail});
}

}  // namespace moonquake
