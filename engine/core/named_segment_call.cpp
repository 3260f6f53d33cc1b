#include "engine/core/named_segment_call.h"

#include <algorithm>
#include <set>
#include <span>

#include "engine/core/failover.h"

namespace moonquake {
namespace {

// So that several large calls share the path to a peer, and a poll has a bounded cost.
constexpr std::uint32_t kWindowsInQueue = 8;

/// Whether the same request may succeed later.
bool isTransient(const Task& task) {
  if (task.transport == IOURING) return false;  // A full disk is no fault of a path.
  return isTransportsFault(task.failure.reason);
}

Failure timeoutAfter(const Failure& last) {
  return {FailureReason::kTimeout,
          "every attempt failed, the last with " + last.toStatus().message()};
}

bool waits(const Task* task) { return task->phase == Task::Phase::kWaiting; }

}  // namespace

NamedCall::NamedCall(const Runtime& runtime, const Resolver& resolver,
                     std::shared_ptr<NamedSegment> segment)
    : resolver_(resolver),
      segment_(std::move(segment)),
      window_(std::max(runtime.settings.max_pending_tasks / kWindowsInQueue, 1U)),
      backoff_(std::chrono::microseconds(100), std::chrono::milliseconds(50)) {
  NamedSegment::State state = segment_->state();
  identity_ = state.identity;
  accepted_incarnation_ = state.accepted_incarnation;
  accepted_at_ = state.accepted_at;
  snapshot_ = std::move(state.snapshot);
  // After the snapshot was taken, so that all that it shows was registered by then.
  begun_ = runtime.env.now();
  looked_up_ = local();
}

void NamedCall::add(Task& task) {
  tasks_.push_back(&task);
  has_bytes_ |= task.request.length > 0;
  first_deadline_ = std::min(first_deadline_, task.deadline);
  last_deadline_ = std::max(last_deadline_, task.deadline);
}

template <typename Cause>
void NamedCall::failWaiting(Steps& steps, const Cause& cause) {
  const auto judge = [&](Task* task) {
    if (!waits(task)) return;
    Failure failure = cause(*task);
    if (!failure) return;
    task->phase = Task::Phase::kRejected;
    steps.failed.emplace_back(task, std::move(failure));
  };
  std::ranges::for_each(retries_, judge);
  std::ranges::for_each(std::span(tasks_).subspan(next_), judge);
}

void NamedCall::advance(TimePoint now, const Closure& wake, Steps& steps) {
  if (now >= first_deadline_) expire(now, steps);
  // A new snapshot waits for the tasks on the old one, whose ends show what the peer still had.
  if (look_up_ && running_ == 0) {
    std::optional<LookUpResult> result;
    if (const Lock lock(look_up_->mutex); look_up_->result) result = look_up_->result;
    if (result) onLookedUp(*result, steps);
  }
  // No task would find out that the peer has restarted, if none has a byte to send.
  if (!looked_up_ && (!snapshot_ || !has_bytes_)) needs_look_up_ = true;
  if (paused_until_ && now >= *paused_until_) paused_until_.reset();
  if (!needs_look_up_ && !paused_until_ && running_ <= window_ / 2) startWaiting(steps);

  while (!retries_.empty() && !waits(retries_.back())) retries_.pop_back();
  while (next_ < tasks_.size() && !waits(tasks_[next_])) ++next_;
  if (needs_look_up_ && !look_up_ && hasWaiting()) lookUp(wake);
}

void NamedCall::expire(TimePoint now, Steps& steps) {
  Failure timeout{FailureReason::kTimeout, "its deadline passed"};
  if (needs_look_up_) {
    timeout.detail = "the peer did not answer in time";
  } else if (last_fault_) {
    timeout = timeoutAfter(last_fault_);
  }
  first_deadline_ = TimePoint::max();
  failWaiting(steps, [&](const Task& task) {
    if (now >= task.deadline) return timeout;
    first_deadline_ = std::min(first_deadline_, task.deadline);
    return Failure();
  });
}

void NamedCall::lookUp(const Closure& wake) {
  look_up_ = std::make_shared<LookUp>();
  segment_->lookUp(last_deadline_, [weak = std::weak_ptr(look_up_), wake](const LookUpResult& r) {
    const std::shared_ptr<LookUp> look_up = weak.lock();
    if (!look_up) return;
    if (const Lock lock(look_up->mutex); !look_up->result) look_up->result = r;
    wake();
  });
}

void NamedCall::onLookedUp(const LookUpResult& result, Steps& steps) {
  look_up_.reset();
  Failure failure = result.failure;
  if (!failure) {
    // The name may have been opened past a fence since, which is not for the calls from before.
    const Identity& found = result.snapshot->handle->identity();
    failure = checkIdentity(identity_, found);
    if (failure.reason == FailureReason::kStale) failure = {};
    if (!failure) identity_ = found;
  }
  if (failure) return failWaiting(steps, [&failure](const Task&) { return failure; });
  ++answers_;
  if (!checkAges(*result.snapshot, steps)) return;
  replaced_ = std::exchange(snapshot_, result.snapshot);
  looked_up_ = true;
  needs_look_up_ = false;
}

bool NamedCall::checkAges(const Snapshot& snapshot, Steps& steps) {
  // These registrations were still there after the call began, whatever the clocks say.
  std::set<std::uint64_t> reached;
  for (const Task* task : std::span(tasks_).first(next_)) {
    if (task->status.s == COMPLETED && task->request.length > 0) {
      reached.insert(task->route.remote_region);
    }
  }
  const bool restarted = handle().identity().incarnation != identity_.incarnation;

  const PeerClock clock = snapshot.handle->clock();
  RegionMatch match;
  const auto age_of = [&](const Task& task) {
    if (restarted && !reached.empty()) return PeerClock::Age::kNewer;
    const Range range = task.remoteRange();
    if (range.length == 0 || !match.range.contains(range)) {
      match = {};
      // With no match, this is the age of the process.
      if (range.length > 0) snapshot.handle->find(range, match);
    }
    if (!reached.empty() && match.id != 0) {
      RegionMatch before;
      handle().find(range, before);
      if (before.id != match.id && reached.contains(before.id)) return PeerClock::Age::kNewer;
    }
    return clock.ageOf(match.since, match.vacated, begun_, answers_);
  };

  const auto uncertain = [&](const Task* task) {
    return waits(task) && age_of(*task) == PeerClock::Age::kUncertain;
  };
  if (std::ranges::any_of(tasks_, uncertain)) return false;
  failWaiting(steps, [&](const Task& task) {
    return age_of(task) == PeerClock::Age::kOlder ? Failure() : newerThanCallFailure();
  });
  return true;
}

void NamedCall::startWaiting(Steps& steps) {
  Resolver::Ends ends;
  const std::size_t running_before = running_;
  // False if the task must wait for a look-up, and then so do those after it.
  const auto start = [&](Task& task) {
    if (!waits(&task)) return true;
    Failure failure = bind(task, ends);
    if (mayBeOutOfDate(failure.reason)) {
      needs_look_up_ = true;
      return false;
    }
    if (failure) {
      task.phase = Task::Phase::kRejected;
      steps.failed.emplace_back(&task, std::move(failure));
    } else {
      ++running_;
      steps.started.push_back(&task);
    }
    return true;
  };

  steps.started.reserve(std::min(window_, retries_.size() + tasks_.size() - next_));
  auto retry = retries_.begin();
  while (retry != retries_.end() && running_ < window_ && start(**retry)) ++retry;
  retries_.erase(retries_.begin(), retry);
  while (retries_.empty() && next_ < tasks_.size() && running_ < window_ && start(*tasks_[next_])) {
    ++next_;
  }
  handle().peer()->unfinished_tasks += running_ - running_before;
}

Failure NamedCall::bind(Task& task, Resolver::Ends& ends) const {
  if (identity_.incarnation != accepted_incarnation_ && task.request.length > 0 &&
      (snapshot_->last_gap > accepted_at_ ||
       snapshot_->earlier_footprint.overlaps(task.remoteRange()))) {
    return {FailureReason::kStale,
            "the peer has restarted, and that address may be its predecessor's; open its "
            "segment again, or probe it, once you have its new addresses"};
  }
  return resolver_.bind(task, handle(), ends);
}

bool NamedCall::mayBeOutOfDate(FailureReason reason) const {
  if (looked_up_) return false;
  return reason == FailureReason::kStale || reason == FailureReason::kPeerDown ||
         reason == FailureReason::kOutOfRange || reason == FailureReason::kDenied ||
         reason == FailureReason::kNoTransport;
}

bool NamedCall::takeBack(Task& task, TimePoint now) {
  --running_;
  const bool out_of_date = mayBeOutOfDate(task.failure.reason);
  if (task.stopping || (!out_of_date && !isTransient(task))) return false;
  if (now >= task.deadline) {
    // Only for want of time is this the end, and `stale` would have the caller reopen in vain.
    if (task.failure.reason != FailureReason::kTimeout) task.failure = timeoutAfter(task.failure);
    task.status.s = TIMEOUT;
    // Or every later call with so short a deadline would end in the same way.
    if (out_of_date && !std::exchange(needs_look_up_, true)) {
      segment_->lookUp(now, [](const LookUpResult&) {});
    }
    return false;
  }
  if (out_of_date) {
    needs_look_up_ = true;
  } else {
    last_fault_ = task.failure;
    if (!paused_until_) paused_until_ = now + backoff_.next();
  }
  retries_.push_back(&task);
  first_deadline_ = std::min(first_deadline_, task.deadline);
  return true;
}

TimePoint NamedCall::nextDue() const {
  return std::min(first_deadline_, paused_until_.value_or(TimePoint::max()));
}

std::size_t NamedCall::skipFrom(std::size_t index) const {
  const std::size_t end = tasks_.back()->route.task + 1;
  const bool contiguous = end - tasks_.front()->route.task == tasks_.size();
  return contiguous && end - index <= tasks_.size() - next_ ? end : index + 1;
}

}  // namespace moonquake
