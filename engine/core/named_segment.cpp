#include "engine/core/named_segment.h"

#include <algorithm>
#include <utility>

#include "engine/core/segment_table.h"

namespace moonquake {
namespace {

std::shared_ptr<Handle> handleKnowingOnly(std::string name) {
  auto peer = std::make_shared<PeerRef>();
  peer->name = std::move(name);
  return std::make_shared<Handle>(std::move(peer), Description{});
}

}  // namespace

NamedSegment::NamedSegment(const Runtime& runtime, Segments& segments, std::string name)
    : runtime_(runtime), segments_(segments), unresolved_(handleKnowingOnly(std::move(name))) {
  if (this->name() == runtime.name) {
    state_.snapshot = std::make_shared<Snapshot>(Snapshot{segments.local()});
  }
}

NamedSegment::State NamedSegment::state() {
  const Lock lock(mutex_);
  used_ = true;
  return state_;
}

void NamedSegment::lookUp(TimePoint deadline, LookUpCallback done) {
  const Lock lock(mutex_);
  waiters_.push_back(std::move(done));
  waiters_deadline_ = std::max(waiters_deadline_, deadline);
  if (std::exchange(asking_, true)) return;
  runtime_.network.post([self = shared_from_this()] { self->askForWaiters(); });
}

void NamedSegment::askForWaiters() {
  std::vector<LookUpCallback> waiters;
  TimePoint deadline;
  {
    const Lock lock(mutex_);
    waiters.swap(waiters_);
    deadline = std::exchange(waiters_deadline_, {});
    asking_ = !waiters.empty();
  }
  if (waiters.empty()) return;
  // An answer that comes too late for these still serves the calls after them.
  deadline = std::max(deadline, runtime_.env.now() + runtime_.settings.transfer_timeout);
  auto answered = [self = shared_from_this(),
                   waiters = std::move(waiters)](const Segments::Opening& opening) {
    const LookUpResult result =
        opening.handle ? self->adopt(opening.handle, false) : LookUpResult{opening.failure};
    for (const LookUpCallback& waiter : waiters) waiter(result);
    self->runtime_.network.post([self] { self->askForWaiters(); });
  };
  segments_.resolve({name(), deadline, true, std::move(answered)});
}

void NamedSegment::reopen(TimePoint deadline, StatusCallback done) {
  runtime_.network.post([self = shared_from_this(), deadline, done = std::move(done)] {
    auto answered = [self, done](const Segments::Opening& opening) {
      if (opening.handle) self->adopt(opening.handle, true);
      done(opening.status);
    };
    self->segments_.resolve({self->name(), deadline, true, std::move(answered)});
  });
}

LookUpResult NamedSegment::adopt(std::shared_ptr<Handle> handle, bool reopens) {
  const auto snapshot = std::make_shared<Snapshot>(Snapshot{std::move(handle)});
  PeerRef& peer = *snapshot->handle->peer();
  // Each call opens the path, which may lead to another file by then.
  if (peer.file) return {{}, snapshot};

  const State before = state();
  const Identity& identity = snapshot->handle->identity();
  const Failure change = checkIdentity(before.identity, identity);
  // A fence also holds for a spelling of the name that has not been used with this process.
  const Identity& known =
      change.reason == FailureReason::kStale ? peer.last_named : before.identity;
  if (Failure fence = checkIdentity(known, identity);
      fence.reason == FailureReason::kFenced && !reopens) {
    return {std::move(fence)};
  }
  const TimePoint now = runtime_.env.now();
  if (!peer.isSelf()) {
    peer.last_named = identity;
    if (change.reason != FailureReason::kStale && before.snapshot) {
      snapshot->handle->narrowClock(before.snapshot->handle->clock());
    } else {
      // An alias may lead to another peer than it did.
      if (before.snapshot) footprints_.merge(before.snapshot->handle->peer()->footprints, now);
      footprints_.merge(peer.footprints, now);
    }
    snapshot->earlier_footprint = footprints_.earlier();
    snapshot->last_gap = footprints_.lastGap();
  }
  {
    const Lock lock(mutex_);
    state_.snapshot = snapshot;
    state_.identity = identity;
    if (reopens) {
      state_.accepted_incarnation = identity.incarnation;
      state_.accepted_at = now;
    }
  }
  if (!before.snapshot) segments_.snapshots().add(weak_from_this());
  return {{}, snapshot};
}

bool NamedSegment::evictIfUnused() {
  const Lock lock(mutex_);
  if (std::exchange(used_, false)) return false;
  footprints_.merge(std::exchange(state_.snapshot, nullptr)->handle->peer()->footprints,
                    runtime_.env.now());
  footprints_.setComplete(false);
  return true;
}

void NamedSegment::notify(Notification notification, TimePoint deadline, NotifyCallback done) {
  const State known = state();
  const auto call = std::make_shared<Notifying>(Notifying{
      std::move(notification), runtime_.env.now(), deadline, std::move(done), known.identity});
  if (!known.snapshot) return lookUpAndNotify(call);
  segments_.notify(known.snapshot->handle, call->notification, deadline,
                   [self = shared_from_this(), call](const Failure& failure) {
                     const bool may_have_restarted = failure.reason == FailureReason::kStale ||
                                                     failure.reason == FailureReason::kPeerDown;
                     if (!may_have_restarted) return call->done(failure);
                     call->maybe_sent = failure;
                     self->lookUpAndNotify(call);
                   });
}

void NamedSegment::lookUpAndNotify(const std::shared_ptr<Notifying>& call) {
  lookUp(call->deadline, [self = shared_from_this(), call](const LookUpResult& result) {
    if (result.failure) return call->done(result.failure);
    const std::shared_ptr<Handle>& handle = result.snapshot->handle;
    const Failure change = checkIdentity(call->identity, handle->identity());
    if (change.reason == FailureReason::kFenced) return call->done(change);
    if (!change && call->maybe_sent) return call->done(call->maybe_sent);
    // If this process is older than the call, its predecessor cannot have had the notification.
    switch (handle->clock().ageOf({}, {}, call->begun, ++call->answers)) {
      case PeerClock::Age::kOlder:
        return self->segments_.notify(handle, call->notification, call->deadline, call->done);
      case PeerClock::Age::kUncertain:
        return self->lookUpAndNotify(call);
      case PeerClock::Age::kNewer:
        return call->done(newerThanCallFailure());
    }
  });
}

void SnapshotCache::add(std::weak_ptr<NamedSegment> segment) {
  while (segments_.size() >= kCapacity) {
    const std::shared_ptr<NamedSegment> oldest = segments_.front().lock();
    segments_.pop_front();
    if (oldest && !oldest->evictIfUnused()) segments_.emplace_back(oldest);
  }
  segments_.push_back(std::move(segment));
}

}  // namespace moonquake
