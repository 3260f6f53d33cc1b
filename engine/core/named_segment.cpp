#include "engine/core/named_segment.h"

#include <algorithm>
#include <utility>

#include "engine/core/segment_table.h"

namespace moonquake {
namespace {

std::shared_ptr<SegmentHandle> makePlaceholderHandle(std::string name) {
  auto peer = std::make_shared<PeerRef>();
  peer->name = std::move(name);
  return std::make_shared<SegmentHandle>(std::move(peer), SegmentDescription{});
}

}  // namespace

NamedSegment::NamedSegment(const EngineRuntime& runtime, SegmentTable& segments, std::string name)
    : runtime_(runtime), segments_(segments), placeholder_(makePlaceholderHandle(std::move(name))) {
  if (this->name() == runtime.name) {
    state_.snapshot = std::make_shared<SegmentSnapshot>(SegmentSnapshot{segments.local()});
  }
}

NamedSegment::CachedState NamedSegment::state() {
  const MutexLock lock(mutex_);
  used_ = true;
  return state_;
}

void NamedSegment::lookUp(TimePoint deadline, LookupCallback done) {
  const MutexLock lock(mutex_);
  waiters_.push_back(std::move(done));
  waiters_deadline_ = std::max(waiters_deadline_, deadline);
  if (std::exchange(lookup_in_flight_, true)) return;
  runtime_.network.post([self = shared_from_this()] { self->startLookup(); });
}

void NamedSegment::startLookup() {
  std::vector<LookupCallback> waiters;
  TimePoint deadline;
  {
    const MutexLock lock(mutex_);
    waiters.swap(waiters_);
    deadline = std::exchange(waiters_deadline_, {});
    lookup_in_flight_ = !waiters.empty();
  }
  if (waiters.empty()) return;
  // A reply that is too late for these waiters is still useful to later calls, so the request gets
  // a full timeout.
  deadline = std::max(deadline, runtime_.env.now() + runtime_.settings.transfer_timeout);
  auto on_opened = [self = shared_from_this(),
                    waiters = std::move(waiters)](const SegmentTable::OpenResult& opened) {
    const SegmentLookupResult result = opened.handle ? self->cacheSnapshot(opened.handle, false)
                                                     : SegmentLookupResult{opened.failure};
    for (const LookupCallback& waiter : waiters) waiter(result);
    self->runtime_.network.post([self] { self->startLookup(); });
  };
  segments_.openHandle({name(), deadline, true, std::move(on_opened)});
}

void NamedSegment::reopen(TimePoint deadline, StatusCallback done) {
  runtime_.network.post([self = shared_from_this(), deadline, done = std::move(done)] {
    auto on_opened = [self, done](const SegmentTable::OpenResult& opened) {
      if (opened.handle) self->cacheSnapshot(opened.handle, true);
      done(opened.status);
    };
    self->segments_.openHandle({self->name(), deadline, true, std::move(on_opened)});
  });
}

SegmentLookupResult NamedSegment::cacheSnapshot(std::shared_ptr<SegmentHandle> handle,
                                                bool is_reopen) {
  const auto snapshot = std::make_shared<SegmentSnapshot>(SegmentSnapshot{std::move(handle)});
  PeerRef& peer = *snapshot->handle->peer();
  // A file is never cached. Each call opens the path again, since it may lead to another file by
  // then.
  if (peer.file) return {{}, snapshot};

  const CachedState before = state();
  const PeerIdentity& identity = snapshot->handle->identity();
  const TaskFailure change = checkIdentity(before.identity, identity);
  // A fence also applies to a spelling of the name that has not yet been used with this process.
  const PeerIdentity& known =
      change.reason == FailureReason::kStale ? peer.last_named_identity : before.identity;
  if (TaskFailure fence = checkIdentity(known, identity);
      fence.reason == FailureReason::kFenced && !is_reopen) {
    return {std::move(fence)};
  }
  const TimePoint now = runtime_.env.now();
  if (!peer.isSelf()) {
    peer.last_named_identity = identity;
    if (change.reason != FailureReason::kStale && before.snapshot) {
      snapshot->handle->narrowClock(before.snapshot->handle->clock());
    } else {
      // An alias may now lead to a different peer than before.
      if (before.snapshot)
        range_history_.merge(before.snapshot->handle->peer()->range_history, now);
      range_history_.merge(peer.range_history, now);
    }
    snapshot->earlier_ranges = range_history_.earlier();
    snapshot->last_gap = range_history_.lastGap();
  }
  {
    const MutexLock lock(mutex_);
    state_.snapshot = snapshot;
    state_.identity = identity;
    if (is_reopen) {
      state_.accepted_incarnation = identity.incarnation;
      state_.accepted_at = now;
    }
  }
  if (!before.snapshot) segments_.snapshots().add(weak_from_this());
  return {{}, snapshot};
}

bool NamedSegment::evictIfUnused() {
  const MutexLock lock(mutex_);
  if (std::exchange(used_, false)) return false;
  range_history_.merge(std::exchange(state_.snapshot, nullptr)->handle->peer()->range_history,
                       runtime_.env.now());
  range_history_.setComplete(false);
  return true;
}

void NamedSegment::notify(Notification notification, TimePoint deadline, NotifyCallback done) {
  const CachedState known = state();
  const auto call = std::make_shared<NotifyCall>(NotifyCall{
      std::move(notification), runtime_.env.now(), deadline, std::move(done), known.identity});
  if (!known.snapshot) return lookUpAndNotify(call);
  segments_.notify(known.snapshot->handle, call->notification, deadline,
                   [self = shared_from_this(), call](const TaskFailure& failure) {
                     const bool may_have_restarted = failure.reason == FailureReason::kStale ||
                                                     failure.reason == FailureReason::kPeerDown;
                     if (!may_have_restarted) return call->done(failure);
                     call->maybe_sent = failure;
                     self->lookUpAndNotify(call);
                   });
}

void NamedSegment::lookUpAndNotify(const std::shared_ptr<NotifyCall>& call) {
  lookUp(call->deadline, [self = shared_from_this(), call](const SegmentLookupResult& result) {
    if (result.failure) return call->done(result.failure);
    const std::shared_ptr<SegmentHandle>& handle = result.snapshot->handle;
    const TaskFailure change = checkIdentity(call->identity, handle->identity());
    if (change.reason == FailureReason::kFenced) return call->done(change);
    if (!change && call->maybe_sent) return call->done(call->maybe_sent);
    // If this process is older than the call, its predecessor cannot have received the
    // notification.
    switch (handle->clock().ageOf({}, {}, call->started_at, ++call->replies)) {
      case PeerUptimeClock::RegistrationAge::kOlder:
        return self->segments_.notify(handle, call->notification, call->deadline, call->done);
      case PeerUptimeClock::RegistrationAge::kUncertain:
        return self->lookUpAndNotify(call);
      case PeerUptimeClock::RegistrationAge::kNewer:
        return call->done(registeredAfterCallFailure());
    }
  });
}

void SegmentSnapshotLru::add(std::weak_ptr<NamedSegment> segment) {
  while (segments_.size() >= kCapacity) {
    const std::shared_ptr<NamedSegment> oldest = segments_.front().lock();
    segments_.pop_front();
    if (oldest && !oldest->evictIfUnused()) segments_.emplace_back(oldest);
  }
  segments_.push_back(std::move(segment));
}

}  // namespace moonquake
