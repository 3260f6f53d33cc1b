#include "engine/transports/common/peer_channel.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/control/closing_connections.h"

namespace moonquake {
namespace {

// The `termination` promise gives a stopped task 100 ms. The rest of that is for closing a
// connection, and for the poll that then ends the task.
constexpr Duration kDrainTime = std::chrono::milliseconds(75);
constexpr Duration kPostponeDelay = std::chrono::milliseconds(20);

ConservativeRangeSet rangesWrittenBy(const std::deque<Slice>& slices) {
  ConservativeRangeSet ranges;
  for (const Slice& slice : slices) {
    if (!slice.isWrite()) continue;
    slice.forEachExtent([&](const Extent& extent) { ranges.add({extent.remote, extent.length}); });
  }
  return ranges;
}

}  // namespace

PeerChannel::PeerChannel(const EngineRuntime& runtime, Peer& peer, TransportType type)
    : runtime_(runtime),
      peer_(peer),
      type_(type),
      drain_timer_(runtime.network.makeTimer([this] { closeUndrained(); })),
      postpone_timer_(runtime.network.makeTimer([this] {
        postpone_timer_armed_ = false;
        resumePostponed();
      })),
      advance_(runtime.network, [this] { advance(); }) {}

void PeerChannel::emit(EventType event, int nic, std::string_view detail) const {
  runtime_.reporter.emit(
      {.type = event, .peer = peer_.name(), .transport = type_, .nic = nic, .detail = detail});
}

void PeerChannel::add(Slice slice) {
  Attempt& attempt = *slice.attempt;
  failIfUnsendable(attempt);
  if (attempt.active()) mover_.onAdded(attempt, slice.length);
  if (!attempt.active()) return;
  if (!unreachable_gpus_.empty() && !attempt.isStep())
    unreachable_gpus_.mark(attempt, runtime_.env.now());
  queue_.add(std::move(slice));
  onAdded(attempt);
}

void PeerChannel::failAttempt(Attempt& attempt, const TaskFailure& cause) {
  attempt.fail(cause);
  recheck_queue_ = true;
  if (!attempt.draining()) return;
  attempt.drain_until = std::min(attempt.drain_until, runtime_.env.now() + kDrainTime);
  armDrainTimer(attempt.drain_until);
}

void PeerChannel::abort(Attempt& attempt, const TaskFailure& cause) {
  if (runtime_.env.now() < attempt.route.deadline) {
    attempt.markCanceled();
  } else if (attempt.active() && anyInFlight()) {
    // With nothing in flight, it would have been waiting for something other than the path's rate.
    onDeadlineMissed(attempt);
  }
  failAttempt(attempt, cause);
}

void PeerChannel::armDrainTimer(TimePoint due) {
  if (due < drain_due_) drain_timer_->arm(drain_due_ = due);
}

void PeerChannel::closeUndrained() {
  drain_due_ = TimePoint::max();
  const TimePoint now = runtime_.env.now();
  forEachSlice([&](const Slice& slice, bool in_flight) {
    const Attempt& attempt = *slice.attempt;
    if (in_flight && attempt.draining() && attempt.drain_until > now)
      armDrainTimer(attempt.drain_until);
  });
  abandonConnectionsUsedBy(
      [now](const Attempt& attempt) { return attempt.draining() && attempt.drain_until <= now; },
      "a stopped task did not drain");
}

void PeerChannel::abandonConnectionsUsedBy(const std::function<bool(const Attempt&)>& predicate,
                                           const std::string& why) {
  abandonIf(
      [&](const DataConnection& connection) {
        return std::ranges::any_of(connection.in_flight,
                                   [&](const Slice& slice) { return predicate(*slice.attempt); });
      },
      why);
}

void PeerChannel::forEachSlice(const std::function<void(const Slice&, bool in_flight)>& visit) {
  const auto visit_in_flight = [&](const std::deque<Slice>& slices) {
    for (const Slice& slice : slices) visit(slice, true);
  };
  closeIf(
      [&](const DataConnection& connection) {
        visit_in_flight(connection.in_flight);
        return false;
      },
      {});
  for (const ClosingConnection& connection : closing_) visit_in_flight(connection.slices);
  queue_.forEach([&](const Slice& slice) { visit(slice, false); });
}

bool PeerChannel::anyInFlight() {
  bool busy = false;
  closeIf(
      [&](const DataConnection& connection) {
        busy = busy || !connection.in_flight.empty();
        return false;
      },
      {});
  return busy;
}

void PeerChannel::stageInstead(Attempt& attempt, GpuEnds ends, const TaskFailure& cause) {
  if (!attempt.active()) return;
  ends = {ends.local && attempt.buffer->gpu >= 0, ends.remote && attempt.route.remote_gpu >= 0};
  if (!ends.any() || directory_ == nullptr) return failAttempt(attempt, cause);
  const TimePoint now = runtime_.env.now();
  if (unreachable_gpus_.add(attempt, ends, now)) {
    runtime_.reporter.log(
        LogLevel::kWarning,
        fmt::format("{} cannot reach GPU memory for transfers with {}, and stages it through host "
                    "memory (check ACS and the IOMMU): {}",
                    toString(type_), peer_.name(), cause.detail));
  }
  attempt.staged |= ends;
  forEachSlice([&](const Slice& slice, bool /*in_flight*/) {
    if (slice.attempt->active() && !slice.attempt->isStep())
      unreachable_gpus_.mark(*slice.attempt, now);
  });
  // A step is staged at its other end already, and its pipeline starts afresh.
  if (attempt.isStep()) failAttempt(attempt, cause);
  scheduleAdvance();
}

const Slice* PeerChannel::frontUnstaged() {
  const Slice* slice = queue_.front();
  if (unreachable_gpus_.empty()) return slice;
  for (; slice != nullptr && slice->attempt->staged.any(); slice = queue_.front()) {
    PeerChannel& staging = *directory_->stagingChannel(peer_);
    staging.add(queue_.removeFront());
    staging.scheduleAdvance();
  }
  return slice;
}

void PeerChannel::failIfUnsendable(Attempt& attempt) {
  if (!peer_.hasSession()) return;
  if (const TaskFailure failure = checkIdentity(attempt.route.identity, peer_.identity()))
    failAttempt(attempt, failure);
}

void PeerChannel::advance() {
  if (recheck_queue_) {
    queue_.visitAndPrune([this](Attempt& attempt) { failIfUnsendable(attempt); });
    recheck_queue_ = false;
    mover_.requestReview();
  }
  if (!unreachable_gpus_.empty()) frontUnstaged();
  if (peer_.hasSession()) {
    driveConnections();
  } else if (hasWaitingWork()) {
    peer_.ensureSession();
  }
  mover_.update();
}

void PeerChannel::onPeerChanged() {
  queue_.releaseHeld();  // A new session's handshake confirms every fence.
  recheck_queue_ = true;
  scheduleAdvance();
}

void PeerChannel::onFenceConfirmed() {
  queue_.releaseHeld();
  scheduleAdvance();
}

const Slice* PeerChannel::nextSlice() {
  if (!peer_.hasSession()) return nullptr;
  if (!peer_.awaitsAnyFence()) return frontUnstaged();
  // A task must not wait for the fence of another task of its run.
  while (frontUnstaged() != nullptr) {
    const Slice& slice = queue_.isolateFront();
    if (!peer_.awaitsFence({slice.remote(), slice.length})) return &slice;
    queue_.holdFront();
  }
  return nullptr;
}

const Slice& PeerChannel::takeSlice(DataConnection& connection, std::uint64_t max_bytes,
                                    std::size_t max_extents) {
  const Slice& slice = connection.in_flight.emplace_back(queue_.take(max_bytes, max_extents));
  mover_.onSent(slice.length);
  slice.attempt->onSliceSent();
  slice.attempt->emitStartEvents(runtime_.reporter, slice.offset, slice.length, type_,
                                 connection.nic);
  return slice;
}

void PeerChannel::resumePostponed() {
  queue_.resumePostponed();
  scheduleAdvance();
}

void PeerChannel::postpone() {
  queue_.postponeFront();
  if (!std::exchange(postpone_timer_armed_, true))
    postpone_timer_->arm(runtime_.env.now() + kPostponeDelay);
}

void PeerChannel::closeAndRequeue(std::unique_ptr<DataConnection> connection,
                                  const std::string& why) {
  emit(EventType::kConnectionClosed, connection->nic, why);
  std::deque<Slice> slices = std::exchange(connection->in_flight, {});
  const std::uint64_t id = connection->id;
  const bool known_to_target = connection->known_to_target;

  // The order matters. An attempt may end as soon as its last slice is returned, and by then the
  // device must have stopped using the local buffer and the fence must be pending.
  const PendingStop stop = connection->stop();
  connection.reset();
  if (known_to_target) {
    peer_.closeConnection(id, type_, rangesWrittenBy(slices));
  }
  if (!stop.stopped()) return holdUntilStopped(std::move(slices), stop);
  requeue(std::move(slices));
}

void PeerChannel::requeue(std::deque<Slice> slices) {
  for (; !slices.empty(); slices.pop_back()) queue_.requeue(std::move(slices.back()));
  scheduleAdvance();
}

void PeerChannel::holdUntilStopped(std::deque<Slice> slices, const PendingStop& stop) {
  std::set<std::uint64_t> regions;
  for (const Slice& slice : slices) regions.insert(slice.attempt->route.local_region);
  runtime_.closing_connections.add({stop, type_, std::move(regions)});
  scheduleAdvance();
  if (slices.empty()) return;
  const auto position = closing_.insert(closing_.end(), {slices, stop});
  stop.whenStopped([this, self = closing_lifetime_.weakRef(), position, slices] {
    for (const Slice& slice : slices) slice.attempt->onSliceStopped();
    if (self.alive()) {
      closing_.erase(position);
      recheck_queue_ = true;  // The peer may have changed in the meantime.
      return requeue(slices);
    }
    for (const Slice& slice : slices) {
      slice.attempt->fail(shutDownFailure());
      slice.attempt->onSliceReturned();
    }
  });
  for (const Slice& slice : slices) slice.attempt->onSliceClosing();
}

void PeerChannel::closeConnectionsUsedBy(const std::function<bool(const Attempt&)>& predicate,
                                         const TaskFailure& cause) {
  closeIf(
      [&](const DataConnection& connection) {
        bool affected = false;
        for (const Slice& slice : connection.in_flight) {
          if (!predicate(*slice.attempt)) continue;
          slice.attempt->fail(cause);
          affected = true;
        }
        return affected;
      },
      cause.detail);
}

void PeerChannel::withdraw(std::uint64_t region) {
  const PendingStop drained =
      drainIf([region](const Attempt& attempt) { return attempt.route.local_region == region; },
              [this](Attempt& attempt) { failAttempt(attempt, unregisteredFailure()); });
  runtime_.closing_connections.add({drained, type_, {region}});
}

void PeerChannel::releaseRemoteRegion(std::uint64_t region) {
  // No drain timer is needed, since the target decides how long it waits.
  drainIf([region](const Attempt& attempt) { return attempt.route.remote_region == region; },
          [](Attempt& attempt) { attempt.fail(unregisteredByPeerFailure()); })
      .whenStopped(closing_lifetime_.guard([this, region] {
        if (!peer_.hasSession()) return;
        peer_.session().call(RegionReleasedRequest{{region, type_}}, closing_lifetime_,
                             [](const Status&, EmptyMessage) {});
      }));
}

PendingStop PeerChannel::drainIf(const std::function<bool(const Attempt&)>& predicate,
                                 const std::function<void(Attempt&)>& fail) {
  PendingStop drained;
  const auto drain = [&](const std::deque<Slice>& slices) {
    for (const Slice& slice : slices) {
      if (!predicate(*slice.attempt)) continue;
      fail(*slice.attempt);
      drained.add(slice.attempt->drain());
    }
  };
  closeIf(
      [&drain](const DataConnection& connection) {
        drain(connection.in_flight);
        return false;
      },
      {});
  for (const ClosingConnection& connection : closing_) drain(connection.slices);
  queue_.visitAndPrune([&](Attempt& attempt) {
    if (predicate(attempt)) fail(attempt);
  });
  scheduleAdvance();
  return drained;
}

PendingStop PeerChannel::failIf(const std::function<bool(const Attempt&)>& predicate,
                                const TaskFailure& cause) {
  closeConnectionsUsedBy(predicate, cause);
  drainIf(predicate, [&cause](Attempt& attempt) { attempt.fail(cause); });
  const auto matches = [&predicate](const Slice& slice) { return predicate(*slice.attempt); };
  PendingStop stop;
  for (const ClosingConnection& connection : closing_) {
    if (std::ranges::any_of(connection.slices, matches)) stop.add(connection.stop);
  }
  return stop;
}

void PeerChannel::failAll(const TaskFailure& cause) {
  closeIf([](const DataConnection&) { return true; }, cause.detail);
  failIf([](const Attempt&) { return true; }, cause);
  peer_.ref()->setDown(type_, false);
}

void PeerChannel::failWaiting(const TaskFailure& failure) {
  queue_.visitAndPrune([&failure](Attempt& attempt) { attempt.fail(failure); });
}

void PeerChannel::failQueuedFor(std::uint64_t remote_region, const TaskFailure& cause) {
  queue_.visitAndPrune([&](Attempt& attempt) {
    if (attempt.route.remote_region == remote_region) failAttempt(attempt, cause);
  });
}

}  // namespace moonquake
