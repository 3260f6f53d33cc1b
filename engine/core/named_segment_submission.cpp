#include "engine/core/named_segment_submission.h"

#include <algorithm>
#include <set>
#include <span>

#include "engine/core/failover.h"

namespace moonquake {
namespace {

// A call's window is this fraction of `max_pending_tasks`, so that several large calls can share
// the path to a peer, and a poll has a bounded cost.
constexpr std::uint32_t kWindowsPerQueue = 8;

/// Returns whether retrying the same request may succeed.
bool isTransient(const Task& task) {
  // A file error, such as a full disk, is not a path failure.
  if (task.transport == IOURING) return false;
  return isTransportError(task.failure.reason);
}

TaskFailure timeoutAfter(const TaskFailure& last) {
  return {FailureReason::kTimeout,
          "every attempt failed, the last with " + last.toStatus().message()};
}

bool isWaiting(const Task* task) { return task->phase == Task::Phase::kWaiting; }

}  // namespace

NamedSegmentSubmission::NamedSegmentSubmission(const EngineRuntime& runtime,
                                               const RequestResolver& resolver,
                                               std::shared_ptr<NamedSegment> segment)
    : resolver_(resolver),
      segment_(std::move(segment)),
      window_(std::max(runtime.settings.max_pending_tasks / kWindowsPerQueue, 1U)),
      backoff_(std::chrono::microseconds(100), std::chrono::milliseconds(50)) {
  NamedSegment::CachedState state = segment_->state();
  identity_ = state.identity;
  accepted_incarnation_ = state.accepted_incarnation;
  accepted_at_ = state.accepted_at;
  snapshot_ = std::move(state.snapshot);
  // The start time is read after the snapshot, so that everything in the snapshot was registered
  // before it.
  started_at_ = runtime.env.now();
  looked_up_ = local();
}

void NamedSegmentSubmission::add(Task& task) {
  tasks_.push_back(&task);
  has_bytes_ |= task.request.length > 0;
  first_deadline_ = std::min(first_deadline_, task.deadline);
  last_deadline_ = std::max(last_deadline_, task.deadline);
}

template <typename Cause>
void NamedSegmentSubmission::failWaiting(TaskDecisions& decisions, const Cause& cause) {
  const auto check = [&](Task* task) {
    if (!isWaiting(task)) return;
    TaskFailure failure = cause(*task);
    if (!failure) return;
    task->phase = Task::Phase::kRejected;
    decisions.failed.emplace_back(task, std::move(failure));
  };
  std::ranges::for_each(retries_, check);
  std::ranges::for_each(std::span(tasks_).subspan(next_), check);
}

void NamedSegmentSubmission::advance(TimePoint now, const Closure& on_lookup_done,
                                     TaskDecisions& decisions) {
  if (now >= first_deadline_) expire(now, decisions);
  // A new snapshot is used only after the tasks on the old one have ended, since their results show
  // which registrations the peer still had.
  if (lookup_ && running_ == 0) {
    std::optional<SegmentLookupResult> result;
    if (const MutexLock lock(lookup_->mutex); lookup_->result) result = lookup_->result;
    if (result) onLookedUp(*result, decisions);
  }
  // If no task has bytes to transfer, none would detect that the peer has restarted, so a lookup is
  // forced.
  if (!looked_up_ && (!snapshot_ || !has_bytes_)) needs_lookup_ = true;
  if (backoff_until_ && now >= *backoff_until_) backoff_until_.reset();
  if (!needs_lookup_ && !backoff_until_ && running_ <= window_ / 2) startWaiting(decisions);

  while (!retries_.empty() && !isWaiting(retries_.back())) retries_.pop_back();
  while (next_ < tasks_.size() && !isWaiting(tasks_[next_])) ++next_;
  if (needs_lookup_ && !lookup_ && hasWaiting()) lookUp(on_lookup_done);
}

void NamedSegmentSubmission::expire(TimePoint now, TaskDecisions& decisions) {
  TaskFailure timeout{FailureReason::kTimeout, "its deadline passed"};
  if (needs_lookup_) {
    timeout.detail = "the peer did not answer in time";
  } else if (last_failure_) {
    timeout = timeoutAfter(last_failure_);
  }
  first_deadline_ = TimePoint::max();
  failWaiting(decisions, [&](const Task& task) {
    if (now >= task.deadline) return timeout;
    first_deadline_ = std::min(first_deadline_, task.deadline);
    return TaskFailure();
  });
}

void NamedSegmentSubmission::lookUp(const Closure& on_lookup_done) {
  lookup_ = std::make_shared<PendingLookup>();
  segment_->lookUp(last_deadline_,
                   [weak = std::weak_ptr(lookup_), on_lookup_done](const SegmentLookupResult& r) {
                     const std::shared_ptr<PendingLookup> lookup = weak.lock();
                     if (!lookup) return;
                     if (const MutexLock lock(lookup->mutex); !lookup->result) lookup->result = r;
                     on_lookup_done();
                   });
}

void NamedSegmentSubmission::onLookedUp(const SegmentLookupResult& result,
                                        TaskDecisions& decisions) {
  lookup_.reset();
  TaskFailure failure = result.failure;
  if (!failure) {
    // The segment may have been reopened after a fence in the meantime, which must not let earlier
    // calls through.
    const PeerIdentity& found = result.snapshot->handle->identity();
    failure = checkIdentity(identity_, found);
    if (failure.reason == FailureReason::kStale) failure = {};
    if (!failure) identity_ = found;
  }
  if (failure) return failWaiting(decisions, [&failure](const Task&) { return failure; });
  ++replies_;
  if (!rejectNewerMemory(*result.snapshot, decisions)) return;
  previous_snapshot_ = std::exchange(snapshot_, result.snapshot);
  looked_up_ = true;
  needs_lookup_ = false;
}

bool NamedSegmentSubmission::rejectNewerMemory(const SegmentSnapshot& snapshot,
                                               TaskDecisions& decisions) {
  // A completed task proves that its registration still existed after the call began, whatever the
  // clocks say.
  std::set<std::uint64_t> confirmed;
  for (const Task* task : std::span(tasks_).first(next_)) {
    if (task->status.s == COMPLETED && task->request.length > 0) {
      confirmed.insert(task->route.remote_region);
    }
  }
  const bool restarted = handle().identity().incarnation != identity_.incarnation;

  const PeerUptimeClock clock = snapshot.handle->clock();
  RegionMatch match;
  const auto age_of = [&](const Task& task) {
    if (restarted && !confirmed.empty()) return PeerUptimeClock::RegistrationAge::kNewer;
    const AddressRange range = task.remoteRange();
    if (range.length == 0 || !match.range.contains(range)) {
      match = {};
      // If no registration matches, the result is the age of the peer's process.
      if (range.length > 0) snapshot.handle->find(range, match);
    }
    if (!confirmed.empty() && match.id != 0) {
      RegionMatch before;
      handle().find(range, before);
      if (before.id != match.id && confirmed.contains(before.id))
        return PeerUptimeClock::RegistrationAge::kNewer;
    }
    return clock.ageOf(match.registered_at, match.last_unregistered, started_at_, replies_);
  };

  const auto uncertain = [&](const Task* task) {
    return isWaiting(task) && age_of(*task) == PeerUptimeClock::RegistrationAge::kUncertain;
  };
  if (std::ranges::any_of(tasks_, uncertain)) return false;
  failWaiting(decisions, [&](const Task& task) {
    return age_of(task) == PeerUptimeClock::RegistrationAge::kOlder ? TaskFailure()
                                                                    : registeredAfterCallFailure();
  });
  return true;
}

void NamedSegmentSubmission::startWaiting(TaskDecisions& decisions) {
  RequestResolver::RegionPair regions;
  const std::size_t running_before = running_;
  // Returns false if the task must wait for a lookup, in which case the later tasks wait too.
  const auto start = [&](Task& task) {
    if (!isWaiting(&task)) return true;
    TaskFailure failure = resolve(task, regions);
    if (mayBeOutOfDate(failure.reason)) {
      needs_lookup_ = true;
      return false;
    }
    if (failure) {
      task.phase = Task::Phase::kRejected;
      decisions.failed.emplace_back(&task, std::move(failure));
    } else {
      ++running_;
      decisions.started.push_back(&task);
    }
    return true;
  };

  decisions.started.reserve(std::min(window_, retries_.size() + tasks_.size() - next_));
  auto retry = retries_.begin();
  while (retry != retries_.end() && running_ < window_ && start(**retry)) ++retry;
  retries_.erase(retries_.begin(), retry);
  while (retries_.empty() && next_ < tasks_.size() && running_ < window_ && start(*tasks_[next_])) {
    ++next_;
  }
  handle().peer()->unfinished_tasks += running_ - running_before;
}

TaskFailure NamedSegmentSubmission::resolve(Task& task,
                                            RequestResolver::RegionPair& regions) const {
  if (identity_.incarnation != accepted_incarnation_ && task.request.length > 0 &&
      (snapshot_->last_gap > accepted_at_ ||
       snapshot_->earlier_ranges.overlaps(task.remoteRange()))) {
    return {FailureReason::kStale,
            "the peer has restarted, and that address may be its predecessor's; open its "
            "segment again, or probe it, once you have its new addresses"};
  }
  return resolver_.resolveOnSnapshot(task, handle(), regions);
}

bool NamedSegmentSubmission::mayBeOutOfDate(FailureReason reason) const {
  if (looked_up_) return false;
  return reason == FailureReason::kStale || reason == FailureReason::kPeerDown ||
         reason == FailureReason::kOutOfRange || reason == FailureReason::kDenied ||
         reason == FailureReason::kNoTransport;
}

bool NamedSegmentSubmission::requeue(Task& task, TimePoint now) {
  --running_;
  const bool out_of_date = mayBeOutOfDate(task.failure.reason);
  if (task.stop_reason || (!out_of_date && !isTransient(task))) return false;
  if (now >= task.deadline) {
    // The task ends only because it has run out of time, and `stale` would make the caller reopen
    // the segment needlessly.
    if (task.failure.reason != FailureReason::kTimeout) task.failure = timeoutAfter(task.failure);
    task.status.s = TIMEOUT;
    // The snapshot is still refreshed, or every later call with so short a deadline would fail in
    // the same way.
    if (out_of_date && !std::exchange(needs_lookup_, true)) {
      segment_->lookUp(now, [](const SegmentLookupResult&) {});
    }
    return false;
  }
  if (out_of_date) {
    needs_lookup_ = true;
  } else {
    last_failure_ = task.failure;
    if (!backoff_until_) backoff_until_ = now + backoff_.next();
  }
  retries_.push_back(&task);
  first_deadline_ = std::min(first_deadline_, task.deadline);
  return true;
}

TimePoint NamedSegmentSubmission::nextDue() const {
  return std::min(first_deadline_, backoff_until_.value_or(TimePoint::max()));
}

std::size_t NamedSegmentSubmission::skipFrom(std::size_t index) const {
  const std::size_t end = tasks_.back()->route.task + 1;
  const bool contiguous = end - tasks_.front()->route.task == tasks_.size();
  return contiguous && end - index <= tasks_.size() - next_ ? end : index + 1;
}

}  // namespace moonquake
