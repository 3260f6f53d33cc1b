#include "engine/core/task_list.h"

#include <algorithm>

#include "engine/core/failover.h"
#include "engine/core/named_segment_submission.h"

namespace moonquake {
namespace {

using Phase = TaskRun::Phase;

// The poll period for a task that is being aborted, since a transport may be slow to stop it and
// never signal.
constexpr Duration kStopPollPeriod = std::chrono::milliseconds(20);
// The poll period for a call on a named segment, since a transport may not signal when a task ends.
constexpr Duration kCallPollPeriod = std::chrono::milliseconds(100);
// Tasks end roughly in order, so a poll after a signal need not look many runs past the last one
// that ended.
constexpr std::size_t kLookAhead = 512;

}  // namespace

bool TaskList::append(TaskSubmission submission) {
  TaskRun* const first = submission.runs.front();
  runs_.append(std::move(submission.runs));
  if (first_unfinished_ == nullptr) first_unfinished_ = first;
  size_ += submission.requests.size();
  runtime_.reporter.counters().submitted_tasks += submission.requests.size();
  const auto& calls = submissions_.emplace_back(std::move(submission)).calls;
  std::vector<TaskRun*> ready;
  for (TaskRun* run = first; run != nullptr; run = run->next) {
    run->route.batch = batch_;
    if (run->call != nullptr) {
      run->call->add(*run);
      unfinished_named_ += run->size();
    } else if (run->failure) {
      end(*run, run->failure);
    } else if (run->phase == Phase::kReady) {
      start(*run, ready);
    }
  }
  dispatch(std::move(ready));
  for (const auto& [id, call] : calls) waiting_calls_.push_back(call.get());
  advanceCalls();
  if (!calls.empty() && !waiting_calls_.empty()) signal_.startDriver();
  for (const TaskRun* run = first; run != nullptr; run = run->next) {
    if (run->phase == Phase::kUnresolved) return true;
  }
  return false;
}

void TaskList::advanceCalls() {
  while (!waiting_calls_.empty()) {
    const TimePoint now = runtime_.env.now();
    NamedSegmentSubmission::Decisions steps{runs_};
    for (NamedSegmentSubmission* call : waiting_calls_) call->advance(now, signal_, steps);
    std::erase_if(waiting_calls_,
                  [](const NamedSegmentSubmission* call) { return !call->hasWaiting(); });
    for (auto& [run, failure] : steps.failed) end(*run, std::move(failure));
    if (steps.started.empty()) return;

    // Each attempt takes up an entry in a sub-batch, and a call may make hundreds of attempts.
    if (std::exchange(retried_, false)) sub_batches_.releaseIdle(first_unfinished_);
    std::vector<TaskRun*> ready;
    for (TaskRun* run : steps.started) start(*run, ready);
    dispatch(std::move(ready));
  }
}

bool TaskList::retry(TaskRun& run) {
  NamedSegmentSubmission& call = *run.call;
  const bool listed = call.hasWaiting();
  if (!call.requeue(run, runtime_.env.now())) return false;
  if (!listed) waiting_calls_.push_back(&call);
  // The metrics count a retry as one failed task and one new submission.
  emit(EventType::kTaskFailed, run);
  runtime_.reporter.counters().submitted_tasks += run.size();
  run.phase = Phase::kWaiting;
  run.status = {PENDING, 0};
  run.failure = {};
  run.transport = run.started_on = run.left_for_speed = UNSPEC;
  run.handover.reset();
  run.finished_bytes = run.route.failed_on = 0;
  run.failovers = run.failovers_spent = run.route.moves = run.route.corrupt_attempts = 0;
  retried_ = true;
  signal_.startDriver();
  return true;
}

TaskRun* TaskList::unfinishedFrom(std::size_t task) {
  if (first_unfinished_ == nullptr || task < first_unfinished_->end()) return first_unfinished_;
  return runs_.find(task);
}

TaskRun* TaskList::nextStarted(const TaskRun& run) {
  const std::size_t next = run.phase == Phase::kWaiting ? run.call->skipFrom(run) : run.end();
  return next == run.end() ? run.next : runs_.find(next);
}

TaskRun& TaskList::narrow(TaskRun& run, std::size_t first, std::size_t end_index) {
  TaskRun& inside = run.first < first ? *runs_.split(run, first - run.first) : run;
  runs_.split(inside, end_index - inside.first);
  return inside;
}

bool TaskList::onRefreshed(const SegmentHandle& handle, std::size_t first, std::size_t end_index,
                           const TaskFailure& failure, const SegmentDescription& description) {
  std::vector<TaskRun*> ready;
  bool uncertain = false;
  for (TaskRun* run = unfinishedFrom(first); run && run->first < end_index; run = run->next) {
    if (run->phase != Phase::kUnresolved || run->handle.get() != &handle) continue;
    if (TaskFailure cause = failure ? failure : resolver_.resolveAfterRefresh(*run, description)) {
      end(*run, std::move(cause));
    } else if (run->phase == Phase::kUnresolved) {
      uncertain = true;
    } else {
      start(*run, ready);
    }
  }
  dispatch(std::move(ready));
  return uncertain;
}

void TaskList::start(TaskRun& run, std::vector<TaskRun*>& ready) {
  if (run.bytes == 0) return complete(run, run.submitted);
  const TransportType first = firstTransport(runtime_.settings, run);
  if (first != UNSPEC) {
    assignTransport(run, first);
    return ready.push_back(&run);
  }
  if (run.future_candidates != 0) return awaitTransport(run);
  end(run, {FailureReason::kNoTransport, "no transport serves both buffers"});
}

void TaskList::awaitTransport(TaskRun& run) {
  run.phase = Phase::kUnresolved;
  run.failure = {};
  on_wait_(run);
}

void TaskList::dispatch(std::vector<TaskRun*> ready) {
  // The loop terminates because a run enters another round only by using up a failover, by
  // leaving a transport that is down for one that is not, or by its first move for speed.
  while (!ready.empty()) {
    const TimePoint now = runtime_.env.now();
    std::vector<TaskRun*> failed;
    std::vector<TaskRun*> group;
    for (const TransportType type : runtime_.settings.transport_order) {
      for (TaskRun* run : ready) {
        if (run->transport != type) continue;
        setAlternatives(runtime_.settings, *run);
        run->route.started = now;
        run->interrupted = false;
        const std::size_t together = needsChoiceForEachTask(*run) ? 1 : run->size();
        while (run != nullptr) {
          TaskRun& part = *std::exchange(run, runs_.split(*run, together));
          const bool passed_by = passBy(runtime_.settings, part);
          if (!passed_by && part.started_on == UNSPEC) part.started_on = type;
          (passed_by ? failed : group).push_back(&part);
        }
      }
      if (!group.empty()) sub_batches_.submit(type, group, submissions_.back().requests, failed);
      group.clear();
    }
    std::ranges::sort(failed, {}, &TaskRun::first);
    std::erase_if(failed, [this](TaskRun* run) { return !failOver(*run); });
    ready = std::move(failed);
  }
}

bool TaskList::failOver(TaskRun& run) {
  const TransportType next = nextTransport(runtime_.settings, run);
  if (next == UNSPEC) {
    const bool no_path = run.failure.reason == FailureReason::kUnreachable;
    if (no_path && (fallbacksOf(runtime_.settings, run) & run.future_candidates) != 0) {
      awaitTransport(run);
    } else {
      end(run, run.status.s);
    }
    return false;
  }
  if (!resolver_.stillRegistered(run)) {
    end(run, unregisteredFailure());
    return false;
  }
  assignTransport(run, next);
  return true;
}

void TaskList::assignTransport(TaskRun& run, TransportType transport) {
  if (run.transport != UNSPEC && run.transport != transport) {
    emit(EventType::kFailover, run);
    ++run.failovers;
    if (!run.handover && !isMoveForSpeed(run, transport)) ++run.failovers_spent;
    const bool for_speed = run.handover && run.handover->to == transport;
    if (for_speed) ++run.route.moves;
    run.left_for_speed = for_speed ? run.transport : UNSPEC;
    run.route.corrupt_attempts = 0;
  }
  run.handover.reset();
  run.transport = transport;
  run.phase = Phase::kReady;
}

void TaskList::poll(std::size_t first, std::size_t end_index, FailoverPolicy policy,
                    std::size_t expected_ends) {
  const TimePoint now = runtime_.env.now();
  std::vector<TaskRun*> ready;
  deferred_failover_ = false;
  polled_runs_ = 0;
  const std::size_t look_ahead = expected_ends == SIZE_MAX ? SIZE_MAX : kLookAhead;
  std::size_t running_in_a_row = 0;
  for (TaskRun* run = unfinishedFrom(first); run != nullptr && run->first < end_index;
       run = nextStarted(*run)) {
    ++polled_runs_;
    const bool was_running = run->phase == Phase::kRunning;
    updateStatus(*run, now);
    running_in_a_row = run->phase == Phase::kRunning ? running_in_a_row + 1 : 0;
    if (running_in_a_row > (expected_ends == 0 ? 0 : look_ahead)) break;
    if (was_running && run->phase != Phase::kRunning && expected_ends > 0) --expected_ends;
    if (run->ended() || run->phase == Phase::kWaiting || run->end() <= first) continue;
    const bool expired = now >= run->deadline();
    if (run->phase != Phase::kAttemptFailed) {
      if (expired) stop(*run, timeoutFailure());
      if (!run->stop_reason && !resolver_.stillRegistered(*run)) stop(*run, unregisteredFailure());
      continue;
    }
    // Retrying on the same transport is not a failover, so any poll may do it. A task on a named
    // segment fails over whoever polls.
    const TransportType next = nextTransport(runtime_.settings, *run);
    const bool moves = isMoveForSpeed(*run, next);
    const bool always_retry = next == run->transport || run->call != nullptr || moves;
    const FailoverPolicy action = always_retry ? FailoverPolicy::kFailOver : policy;
    if (expired && moves) {
      end(*run, timeoutFailure());
    } else if (expired || action == FailoverPolicy::kEnd) {
      run = &narrow(*run, first, end_index);  // Another kind of poll may fail the others over.
      end(*run, run->status.s);
    } else if (action == FailoverPolicy::kDefer && next != UNSPEC) {
      deferred_failover_ = true;
    } else if (failOver(*run)) {
      ready.push_back(run);
    }
  }
  dispatch(std::move(ready));
  advanceCalls();
}

void TaskList::updateStatus(TaskRun& run, TimePoint now) {
  if (run.phase == Phase::kVerifying) return updateComparison(run, now);
  if (run.phase != Phase::kRunning) return;
  sub_batches_.poll(run);
  if (run.status.s == PENDING) return;
  if (run.status.s == COMPLETED && !runtime_.settings.verify_checksums) return complete(run, now);
  if (run.stop_reason) return end(run, run.stop_reason);
  if (run.phase == Phase::kAttemptFailed) return;
  run.phase = Phase::kVerifying;
  for (TaskRun* task = &run; task != nullptr;) {
    TaskRun& single = *std::exchange(task, runs_.split(*task, 1));
    single.status.transferred_bytes = single.bytes;
    single.comparison = verifier_.start(single, signal_.progressCallback());
  }
}

void TaskList::updateComparison(TaskRun& run, TimePoint now) {
  std::optional<TaskFailure> outcome = run.comparison->outcome();
  if (!outcome) return;
  run.comparison.reset();
  if (!*outcome) return complete(run, now);
  if (outcome->reason != FailureReason::kCorrupt) return end(run, std::move(*outcome));
  ++run.route.corrupt_attempts;
  run.finished_bytes = 0;
  failAttempt(run, FAILED, std::move(*outcome));
}

void TaskList::complete(TaskRun& run, TimePoint now) {
  runtime_.reporter.counters().countCompleted(
      {run.transport, run.request().opcode, now - run.submitted, run.size(), run.bytes});
  RequestResolver::releaseQueueSlots(run);
  // A task can complete while it drains after its deadline, but that is luck.
  const bool late = run.stop_reason.reason == FailureReason::kTimeout;
  if (late || !run.notifies) recordOutcome(run, late);
  markEnded(run, COMPLETED);
}

void TaskList::stop(std::size_t first, std::size_t end_index, const TaskFailure& cause) {
  const TimePoint now = runtime_.env.now();
  for (TaskRun* run = unfinishedFrom(first); run && run->first < end_index; run = run->next) {
    if (run->ended()) continue;
    run = &narrow(*run, first, end_index);
    updateStatus(*run, now);  // The tasks may have finished since the last poll.
    // The transport may stop other tasks with these, which must not wait for the user to poll.
    if (run->phase == Phase::kRunning && end_index - first < run->attempt->size)
      signal_.startDriver();
    stop(*run, cause);
  }
}

void TaskList::stop(TaskRun& run, const TaskFailure& cause) {
  if (run.ended() || run.stop_reason) return;
  run.stop_reason = cause;
  if (run.phase != Phase::kRunning) return end(run, cause);
  TaskRun* rest = &run;
  for (std::size_t task = run.first, last = run.end(); task < last; ++task) {
    if (!SubBatches::abort(*rest, task)) continue;
    TaskRun& quiescent = narrow(*rest, task, task + 1);
    rest = quiescent.next;
    end(quiescent, cause);
  }
}

TimePoint TaskList::nextDue() {
  const TimePoint now = runtime_.env.now();
  const TimePoint soon = now + kStopPollPeriod;
  TimePoint due = hasUnfinishedCall() ? now + kCallPollPeriod : TimePoint::max();
  for (const NamedSegmentSubmission* call : waiting_calls_) due = std::min(due, call->nextDue());
  for (const TaskRun* run = first_unfinished_; run != nullptr; run = nextStarted(*run)) {
    if (!run->ended()) due = std::min(due, run->stop_reason ? soon : run->deadline());
  }
  return due;
}

void TaskList::release() {
  if (!allEnded()) stop(0, size(), shutDownFailure());
  while (first_unfinished_ != nullptr) end(*first_unfinished_, first_unfinished_->stop_reason);
  sub_batches_.release();
}

void TaskList::end(TaskRun& run, TaskFailure failure) {
  run.failure = std::move(failure);
  end(run, statusFor(run.failure));
}

void TaskList::end(TaskRun& run, TransferStatusEnum status) {
  run.status.s = status;
  if (run.phase != Phase::kWaiting && run.phase != Phase::kRejected) {
    RequestResolver::releaseQueueSlots(run);
    if (status == TIMEOUT) recordOutcome(run, true);
    if (run.call != nullptr && retry(run)) return;
  }
  markEnded(run, run.status.s);
}

void TaskList::markEnded(TaskRun& run, TransferStatusEnum status) {
  if (run.comparison) std::exchange(run.comparison, nullptr)->cancel();
  run.phase = Phase::kEnded;
  run.status.s = status;
  if (run.call != nullptr) unfinished_named_ -= run.size();
  if (status != COMPLETED) {
    emit(EventType::kTaskFailed, run);
  } else if (run.call != nullptr) {
    run.call->onCompleted(run);
  }
  ended_ += run.size();
  ended_limit_ = std::max(ended_limit_, run.end());
  while (first_unfinished_ != nullptr && first_unfinished_->ended())
    first_unfinished_ = first_unfinished_->next;
}

void TaskList::emit(EventType type, const TaskRun& run) const {
  for (std::size_t task = run.first; task < run.end(); ++task) {
    runtime_.reporter.emit({.type = type,
                            .peer = run.route.peer->name,
                            .transport = run.transport,
                            .nic = type == EventType::kFailover ? -1 : run.failure.nic,
                            .batch = batch_,
                            .task = task,
                            .reason = run.failure.reason,
                            .detail = run.failure.detail});
  }
}

}  // namespace moonquake
