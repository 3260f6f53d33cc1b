#include "engine/core/task_list.h"

#include <algorithm>

#include "engine/core/failover.h"
#include "engine/core/named_segment_call.h"

namespace moonquake {
namespace {

using Phase = Task::Phase;

// For a transport that takes its time over stopping a task, and does not say when it has.
constexpr Duration kStopPollPeriod = std::chrono::milliseconds(20);
// Likewise for one that does not say when a task by name has ended.
constexpr Duration kCallPollPeriod = std::chrono::milliseconds(100);
// Tasks end roughly in order, so a poll for news need not look far past the last that has.
constexpr std::size_t kLookAhead = 512;

}  // namespace

bool TaskList::append(Submission submission) {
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
      ++open_by_name_;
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
  if (!calls.empty() && !waiting_calls_.empty()) drive_();
  return std::ranges::any_of(std::span(tasks_).subspan(first),
                             [](const Task* task) { return task->phase == Phase::kUnresolved; });
}

void TaskList::completeEmpty(Task& task) {
  runtime_.reporter.counters().noteCompleted({.opcode = task.request.opcode, .tasks = 1});
  Resolver::release(*task.route.peer, 1);
  markEnded(task, COMPLETED);
}

void TaskList::advanceCalls() {
  while (!waiting_calls_.empty()) {
    const TimePoint now = runtime_.env.now();
    NamedCall::Steps steps;
    for (NamedCall* call : waiting_calls_) call->advance(now, drive_, steps);
    std::erase_if(waiting_calls_, [](const NamedCall* call) { return !call->hasWaiting(); });
    for (auto& [task, failure] : steps.failed) end(*task, std::move(failure));
    if (steps.started.empty()) return;

    // Each attempt takes room in a sub-batch, and a call may make hundreds.
    if (std::exchange(retried_, false)) legs_.releaseIdle(std::span(tasks_).subspan(first_open_));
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
  NamedCall& call = *task.call;
  const bool listed = call.hasWaiting();
  if (!call.takeBack(task, runtime_.env.now())) return false;
  if (!listed) waiting_calls_.push_back(&call);
  // To the metrics, one task has failed and another is submitted.
  emit(EventType::kTaskFailed, task);
  ++runtime_.reporter.counters().submitted_tasks;
  task.phase = Phase::kWaiting;
  task.status = {PENDING, 0};
  task.failure = {};
  task.transport = UNSPEC;
  task.failed_on = 0;
  task.failovers = task.route.damaged_attempts = 0;
  retried_ = true;
  drive_();
  return true;
}

std::size_t TaskList::after(std::size_t index) const {
  const Task& task = *tasks_[index];
  return task.phase == Phase::kWaiting ? task.call->skipFrom(index) : index + 1;
}

bool TaskList::onRefreshed(const Handle& handle, std::size_t first, std::size_t end_index,
                           const Failure& failure, const Description& seen) {
  std::vector<Task*> ready;
  bool uncertain = false;
  for (std::size_t i = first; i < end_index; ++i) {
    Task& task = *tasks_[i];
    if (task.phase != Phase::kUnresolved || task.handle != &handle) continue;
    if (Failure cause = failure ? failure : resolver_.resolveAfterRefresh(task, seen)) {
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
    moveTo(task, first);
    return ready.push_back(&task);
  }
  if (task.awaited != 0) return awaitTransport(task);
  end(task, {FailureReason::kNoTransport, "no transport serves both buffers"});
}

void TaskList::awaitTransport(Task& task) {
  task.phase = Phase::kUnresolved;
  task.failure = {};
  on_wait_(task);
}

void TaskList::dispatch(std::vector<Task*> ready) {
  // Each round uses up one failover of every task that is in it again.
  while (!ready.empty()) {
    TransportMask wanted = 0;
    for (const Task* task : ready) wanted |= maskOf(task->transport);
    for (const TransportType type : runtime_.settings.transport_order) {
      if ((wanted & maskOf(type)) == 0) continue;
      std::vector<Task*> group;
      group.reserve(ready.size());
      for (Task* task : ready) {
        if (task->transport != type) continue;
        task->route.fallbacks = fallbacksOf(runtime_.settings, *task);
        task->displaced = false;
        const PeerRef& peer = *task->route.peer;
        if (!peer.anyPathUp(maskOf(type)) && peer.anyPathUp(task->route.fallbacks)) {
          fault(*task, FAILED, {FailureReason::kUnreachable, "the path is down"});
        } else {
          group.push_back(task);
        }
      }
      if (!group.empty()) legs_.submit(type, group, runtime_.settings.merge_requests);
    }
    std::erase_if(ready, [this](Task* t) { return t->phase == Phase::kRunning || !failOver(*t); });
  }
}

bool TaskList::failOver(Task& task) {
  const TransportType next = nextTransport(runtime_.settings, task);
  if (next == UNSPEC) {
    const bool no_path = task.failure.reason == FailureReason::kUnreachable;
    if (no_path && (fallbacksOf(runtime_.settings, task) & task.awaited) != 0) {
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
  moveTo(task, next);
  return true;
}

void TaskList::moveTo(Task& task, TransportType transport) {
  if (task.transport != UNSPEC && task.transport != transport) {
    emit(EventType::kFailover, task);
    ++task.failovers;
    task.route.damaged_attempts = 0;
  }
  task.transport = transport;
  task.phase = Phase::kReady;
}

void TaskList::poll(std::size_t first, std::size_t end_index, OnFault on_fault,
                    std::size_t enough) {
  const TimePoint now = runtime_.env.now();
  std::vector<Task*> ready;
  left_faulted_ = false;
  const std::size_t look_ahead = enough == SIZE_MAX ? SIZE_MAX : kLookAhead;
  std::size_t running_in_a_row = 0;
  for (std::size_t i = std::max(first, first_open_); i < end_index; i = after(i)) {
    Task& task = *tasks_[i];
    const bool was_running = task.phase == Phase::kRunning;
    observe(task, now);
    running_in_a_row = task.phase == Phase::kRunning ? running_in_a_row + 1 : 0;
    if (running_in_a_row > (enough == 0 ? 0 : look_ahead)) break;
    if (was_running && task.phase != Phase::kRunning && enough > 0) --enough;
    if (task.ended() || task.phase == Phase::kWaiting) continue;
    const bool late = now >= task.deadline;
    if (task.phase != Phase::kFaulted) {
      if (late) stop(task, {FailureReason::kTimeout, "its deadline passed"});
      if (!task.stopping && !resolver_.stillRegistered(task)) stop(task, unregisteredFailure());
      continue;
    }
    // Another attempt on the same transport is no failover, so any poll may make it. A
    // task by name moves whoever polls.
    const TransportType next = nextTransport(runtime_.settings, task);
    const bool any_poll = next == task.transport || task.call != nullptr;
    const OnFault action = any_poll ? OnFault::kFailOver : on_fault;
    if (late || action == OnFault::kEnd) {
      end(task, task.status.s);
    } else if (action == OnFault::kLeaveIfAble && next != UNSPEC) {
      left_faulted_ = true;
    } else if (failOver(task)) {
      ready.push_back(&task);
    }
  }
  countCompleted();
  dispatch(std::move(ready));
  advanceCalls();
}

void TaskList::observe(Task& task, TimePoint now) {
  if (task.phase == Phase::kVerifying) return observeVerification(task, now);
  if (task.phase != Phase::kRunning) return;
  Legs::poll(task);
  if (task.status.s == PENDING) return;
  if (task.status.s == COMPLETED && !runtime_.settings.verify_checksums) return complete(task, now);
  if (task.stopping) return end(task, task.stopping);
  if (task.phase == Phase::kFaulted) return;
  task.phase = Phase::kVerifying;
  task.verification = verifier_.start(task, on_progress_);
}

void TaskList::observeVerification(Task& task, TimePoint now) {
  std::optional<Failure> outcome = task.verification->outcome();
  if (!outcome) return;
  task.verification.reset();
  if (!*outcome) return complete(task, now);
  if (outcome->reason != FailureReason::kCorrupt) return end(task, std::move(*outcome));
  ++task.route.damaged_attempts;
  fault(task, FAILED, std::move(*outcome));
}

void TaskList::complete(Task& task, TimePoint now) {
  const Duration latency = now - task.submitted;
  if (task.transport != uncounted_.transport || task.request.opcode != uncounted_.opcode ||
      latency != uncounted_.latency || task.route.peer != uncounted_peer_) {
    countCompleted();
    uncounted_peer_ = task.route.peer;
    uncounted_ = {task.transport, task.request.opcode, latency};
  }
  ++uncounted_.tasks;
  uncounted_.bytes += task.request.length;
  markEnded(task, COMPLETED);
}

void TaskList::countCompleted() {
  if (uncounted_.tasks == 0) return;
  runtime_.reporter.counters().noteCompleted(uncounted_);
  Resolver::release(*uncounted_peer_, uncounted_.tasks);
  uncounted_.tasks = uncounted_.bytes = 0;
}

void TaskList::stop(std::size_t first, std::size_t end_index, const Failure& cause) {
  const TimePoint now = runtime_.env.now();
  for (std::size_t i = std::max(first, first_open_); i < end_index; ++i) {
    observe(*tasks_[i], now);  // It may have finished unseen.
    stop(*tasks_[i], cause);
  }
  countCompleted();
}

void TaskList::stop(Task& task, const Failure& cause) {
  if (task.ended() || task.stopping) return;
  task.stopping = cause;
  if (task.phase != Phase::kRunning || Legs::abort(task)) end(task, task.stopping);
}

TimePoint TaskList::nextDue() const {
  const TimePoint now = runtime_.env.now();
  const TimePoint soon = now + kStopPollPeriod;
  TimePoint due = hasOpenCall() ? now + kCallPollPeriod : TimePoint::max();
  for (const NamedCall* call : waiting_calls_) due = std::min(due, call->nextDue());
  for (std::size_t i = first_open_; i < tasks_.size(); i = after(i)) {
    const Task& task = *tasks_[i];
    if (!task.ended()) due = std::min(due, task.stopping ? soon : task.deadline);
  }
  return due;
}

void TaskList::release() {
  stop(0, size(), shutDownFailure());
  for (Task* task : tasks_) {
    if (!task->ended()) end(*task, task->stopping);
  }
  legs_.release();
}

void TaskList::end(Task& task, Failure failure) {
  task.failure = std::move(failure);
  end(task, statusFor(task.failure));
}

void TaskList::end(Task& task, TransferStatusEnum status) {
  task.status.s = status;
  if (task.phase != Phase::kWaiting && task.phase != Phase::kRejected) {
    Resolver::release(*task.route.peer, 1);
    if (task.call != nullptr && retry(task)) return;
  }
  markEnded(task, task.status.s);
}

void TaskList::markEnded(Task& task, TransferStatusEnum status) {
  if (task.verification) std::exchange(task.verification, nullptr)->cancel();
  task.phase = Phase::kEnded;
  task.status.s = status;
  if (task.call != nullptr) --open_by_name_;
  if (status == COMPLETED) {
    task.status.transferred_bytes = task.request.length;
    if (task.call != nullptr) task.call->onCompleted();
  } else {
    emit(EventType::kTaskFailed, task);
  }
  ++ended_;
  while (first_open_ < tasks_.size() && tasks_[first_open_]->ended()) ++first_open_;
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
