#include "engine/core/named_segment_submission.h"

#include <algorithm>

#include "engine/core/failover.h"

namespace moonquake {
namespace {

// A call's window is this fraction of `max_pending_tasks`, so that several large calls can share
// the path to a peer, and a poll has a bounded cost.
constexpr std::uint32_t kWindowsPerQueue = 8;

/// Returns whether retrying the same request may succeed.
bool isTransient(const TaskRun& run) {
  // A file error, such as a full disk, is not a path failure.
  if (run.transport == IOURING) return false;
  return isTransportError(run.failure.reason);
}

TaskFailure timeoutAfter(const TaskFailure& last) {
  return {FailureReason::kTimeout,
          "every attempt failed, the last with " + last.toStatus().message()};
}

bool isWaiting(const TaskRun* run) { return run->phase == TaskRun::Phase::kWaiting; }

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

void NamedSegmentSubmission::add(TaskRun& run) {
  if (last_added_ == nullptr) {
    first_waiting_ = &run;
  } else {
    last_added_->next_of_call = &run;
    contiguous_ = contiguous_ && run.first == end_;
  }
  last_added_ = &run;
  end_ = run.end();
  has_bytes_ |= run.bytes > 0;
  first_deadline_ = std::min(first_deadline_, run.deadline());
  last_deadline_ = std::max(last_deadline_, run.deadline());
}

void NamedSegmentSubmission::onCompleted(const TaskRun& run) {
  running_ -= run.size();
  if (run.bytes > 0) confirmed_.insert(run.route.remote_region);
}

template <typename Cause>
void NamedSegmentSubmission::failWaiting(Decisions& decisions, const Cause& cause) {
  for (TaskRun* run = first_waiting_; run != nullptr; run = run->next_of_call) {
    if (!isWaiting(run)) continue;
    TaskFailure failure = cause(*run);
    if (!failure) continue;
    run->phase = TaskRun::Phase::kRejected;
    decisions.failed.emplace_back(run, std::move(failure));
  }
}

void NamedSegmentSubmission::advance(TimePoint now, BatchProgressSignal& signal,
                                     Decisions& decisions) {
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

  while (first_waiting_ != nullptr && !isWaiting(first_waiting_))
    first_waiting_ = first_waiting_->next_of_call;
  if (needs_lookup_ && !lookup_ && hasWaiting()) lookUp(signal);
}

void NamedSegmentSubmission::expire(TimePoint now, Decisions& decisions) {
  TaskFailure timeout{FailureReason::kTimeout, "its deadline passed"};
  if (needs_lookup_) {
    timeout.detail = "the peer did not answer in time";
  } else if (last_failure_) {
    timeout = timeoutAfter(last_failure_);
  }
  first_deadline_ = TimePoint::max();
  failWaiting(decisions, [&](const TaskRun& run) {
    if (now >= run.deadline()) return timeout;
    first_deadline_ = std::min(first_deadline_, run.deadline());
    return TaskFailure();
  });
}

void NamedSegmentSubmission::lookUp(BatchProgressSignal& signal) {
  lookup_ = std::make_shared<PendingLookup>();
  segment_->lookUp(last_deadline_,
                   [weak = std::weak_ptr(lookup_),
                    signal = signal.shared_from_this()](const SegmentLookupResult& r) {
                     const std::shared_ptr<PendingLookup> lookup = weak.lock();
                     if (!lookup) return;
                     if (const MutexLock lock(lookup->mutex); !lookup->result) lookup->result = r;
                     signal->startDriver();
                   });
}

void NamedSegmentSubmission::onLookedUp(const SegmentLookupResult& result, Decisions& decisions) {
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
  if (failure) return failWaiting(decisions, [&failure](const TaskRun&) { return failure; });
  ++replies_;
  if (!rejectNewerMemory(*result.snapshot, decisions)) return;
  snapshot_ = result.snapshot;
  looked_up_ = true;
  needs_lookup_ = false;
}

bool NamedSegmentSubmission::rejectNewerMemory(const SegmentSnapshot& snapshot,
                                               Decisions& decisions) {
  const bool restarted = handle().identity().incarnation != identity_.incarnation;

  const PeerUptimeClock clock = snapshot.handle->clock();
  RegionMatch match;
  const auto age_of = [&](const Request& request) {
    // A completed task proves that its registration still existed after the call began, whatever
    // the clocks say.
    if (restarted && !confirmed_.empty()) return PeerUptimeClock::RegistrationAge::kNewer;
    const AddressRange range = remoteRangeOf(request);
    if (range.length == 0 || !match.range.contains(range)) {
      match = {};
      // If no registration matches, the result is the age of the peer's process.
      if (range.length > 0) snapshot.handle->find(range, match);
    }
    if (!confirmed_.empty() && match.id != 0) {
      RegionMatch before;
      handle().find(range, before);
      if (before.id != match.id && confirmed_.contains(before.id))
        return PeerUptimeClock::RegistrationAge::kNewer;
    }
    return clock.ageOf(match.registered_at, match.last_unregistered, started_at_, replies_);
  };

  for (TaskRun* run = first_waiting_; run != nullptr; run = run->next_of_call) {
    if (isWaiting(run) &&
        decisions.runs.splitBy(*run, age_of) == PeerUptimeClock::RegistrationAge::kUncertain) {
      return false;
    }
  }
  failWaiting(decisions, [&](const TaskRun& run) {
    return age_of(run.request()) == PeerUptimeClock::RegistrationAge::kOlder
               ? TaskFailure()
               : registeredAfterCallFailure();
  });
  return true;
}

void NamedSegmentSubmission::startWaiting(Decisions& decisions) {
  const std::size_t running_before = running_;
  std::size_t checked_end = 0;  // Resolving may split a run that has been checked as a whole.
  for (TaskRun* run = first_waiting_; run && running_ < window_; run = run->next_of_call) {
    if (!isWaiting(run)) continue;
    decisions.runs.split(*run, window_ - running_);
    TaskFailure failure;
    if (run->first >= checked_end) {
      failure = checkRestart(*run, decisions.runs);
      if (!failure) checked_end = run->end();
    }
    if (!failure) failure = resolver_.resolveOnSnapshot(*run, handle(), decisions.runs);
    if (mayBeOutOfDate(failure.reason)) {
      needs_lookup_ = true;  // The later tasks wait for it too.
      break;
    }
    started_end_ = std::max(started_end_, run->end());
    if (failure) {
      run->phase = TaskRun::Phase::kRejected;
      decisions.failed.emplace_back(run, std::move(failure));
    } else {
      running_ += run->size();
      decisions.started.push_back(run);
    }
  }
  handle().peer()->unfinished_tasks += running_ - running_before;
}

TaskFailure NamedSegmentSubmission::checkRestart(TaskRun& run, TaskRuns& runs) const {
  const auto may_be_predecessors = [this](const Request& request) {
    return snapshot_->last_gap > accepted_at_ ||
           snapshot_->earlier_ranges.overlaps(remoteRangeOf(request));
  };
  const bool has_past = snapshot_->last_gap > accepted_at_ || !snapshot_->earlier_ranges.empty();
  if (identity_.incarnation != accepted_incarnation_ && run.bytes > 0 && has_past &&
      runs.splitBy(run, may_be_predecessors)) {
    return {FailureReason::kStale,
            "the peer has restarted, and that address may be its predecessor's; open its "
            "segment again, or probe it, once you have its new addresses"};
  }
  return {};
}

bool NamedSegmentSubmission::mayBeOutOfDate(FailureReason reason) const {
  if (looked_up_) return false;
  return reason == FailureReason::kStale || reason == FailureReason::kPeerDown ||
         reason == FailureReason::kOutOfRange || reason == FailureReason::kDenied ||
         reason == FailureReason::kNoTransport;
}

bool NamedSegmentSubmission::requeue(TaskRun& run, TimePoint now) {
  running_ -= run.size();
  const bool out_of_date = mayBeOutOfDate(run.failure.reason);
  if (run.stop_reason || (!out_of_date && !isTransient(run))) return false;
  if (now >= run.deadline()) {
    // The task ends only because it has run out of time, and `stale` would make the caller reopen
    // the segment needlessly.
    if (run.failure.reason != FailureReason::kTimeout) run.failure = timeoutAfter(run.failure);
    run.status.s = TIMEOUT;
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
    last_failure_ = run.failure;
    if (!backoff_until_) backoff_until_ = now + backoff_.next();
  }
  if (first_waiting_ == nullptr || run.first < first_waiting_->first) first_waiting_ = &run;
  first_deadline_ = std::min(first_deadline_, run.deadline());
  return true;
}

TimePoint NamedSegmentSubmission::nextDue() const {
  return std::min(first_deadline_, backoff_until_.value_or(TimePoint::max()));
}

std::size_t NamedSegmentSubmission::skipFrom(const TaskRun& run) const {
  return contiguous_ && run.first >= started_end_ ? end_ : run.end();
}

}  // namespace moonquake
