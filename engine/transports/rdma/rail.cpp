#include "engine/transports/rdma/rail.h"

#include <algorithm>
#include <utility>

#include "engine/transports/rdma/abandoned_connects.h"

namespace moonquake::rdma {

Rail::Rail(PeerChannel& channel, Rail::Delegate& delegate, EndpointCache& cache, Nic& nic,
           std::uint32_t remote_nic, bool counted)
    : channel_(channel),
      delegate_(delegate),
      cache_(cache),
      nic_(nic),
      remote_nic_(remote_nic),
      counted_(counted),
      health_(channel.runtime().settings.rdma.watchdog,
              channel.runtime().settings.rdma.slice_bytes),
      probe_backoff_(channel.runtime().settings.rdma.watchdog / 4, PathHealth::kMaxTimeout / 2),
      timer_(channel.runtime().network.makeTimer([this] { onTimer(); })) {}

PairState Rail::state() const {
  return {.up = up(),
          .failed = health_.failed(),
          .connecting = endpoint_ && !up(),
          .overdue = overdue_,
          .slow = slow_,
          .last_tried = health_.connectStartedAt()};
}

void Rail::maintain(bool needed) {
  if (endpoint_ || unfinished_connects_ >= kMaxUnfinishedConnects) return;
  const TimePoint time = now();
  if (const TimePoint due = health_.nextConnectTime(needed, delegate_.mayGiveUp()); time < due)
    return timer_->arm(due);
  if (!needed && time < next_slot_request_at_) return timer_->arm(next_slot_request_at_);

  cache_.requestSlot(*this);
  if (!endpoint_) timer_->arm(next_slot_request_at_ = time + EndpointCache::kRequestInterval);
}

void Rail::onTimer() {
  if (!endpoint_) return delegate_.onRailChanged();
  setOverdue(true);
  updateSlow();
  if (now() < slowToConnectAt()) timer_->arm(slowToConnectAt());
}

// A busy target is slow to connect every pair, and trying more of them would add to its load.
TimePoint Rail::slowToConnectAt() const {
  return health_.connectStartedAt() + health_.hardTimeout(delegate_.otherPeersOfEitherEnd());
}

bool Rail::idle() const {
  return up() && endpoint_->in_flight.empty() && (evicting() || !channel_.hasWaitingWork());
}

bool Rail::connectTimedOut(TimePoint now) const {
  return !up() && now - health_.connectStartedAt() >= health_.softTimeout();
}

void Rail::evictOnConnectTimeout() {
  onError({.why = "the connection timed out while other rails waited for a cache slot",
           .timed_out = true});
}

void Rail::onSlotGranted(bool contended) {
  health_.setRoundTrip(channel_.peer().roundTrip());
  health_.onConnecting(now());
  timer_->arm(now() + health_.softTimeout());
  // Where there is a choice of rails, no task is risked on a pair that may not reach.
  const Endpoint::Options options{
      .remote_nic = remote_nic_,
      .probe_first = health_.failed() || contended || delegate_.hasSeveralRails(),
      .other_peers = delegate_.otherPeers(),
      .carries_control = counted_,
      .token = countConnect()};
  Endpoint::Delegate& delegate = *this;
  endpoint_ = std::make_unique<Endpoint>(channel_, nic_, health_, delegate, options);
  endpoint_->connect();
  delegate_.onRailChanged();
}

std::shared_ptr<void> Rail::countConnect() {
  ++unfinished_connects_;
  return {nullptr, lifetime_.guard([this](void*) {
            if (unfinished_connects_-- == kMaxUnfinishedConnects) delegate_.onRailChanged();
          })};
}

void Rail::onPassedOver(TimePoint now) {
  if (now < std::max(health_.lastProgressAt(), probed_at_) + probe_backoff_.delay()) return;
  probed_at_ = now;
  // One probe shows a rate, but it takes many to show that stalls have ended.
  if (health_.stallsOften()) {
    probe_backoff_.reset();
  } else {
    probe_backoff_.grow();
  }
  endpoint_->requestProbe();
}

void Rail::close(const std::string& why) {
  // A task's deadline may close a silent QP before its watchdog does, and that is evidence too.
  if (up() && !health_.idle() && health_.silence(now()) >= health_.softTimeout())
    return onError({.why = why, .timed_out = true});
  closeEndpoint(why);
}

void Rail::closeEndpoint(const std::string& why) {
  cache_.remove(*this);
  if (!endpoint_) return;
  up_gauge_.set(0);
  overdue_ = false;
  timer_->cancel();
  channel_.closeAndRequeue(std::move(endpoint_), why);
  updateSlow();
  delegate_.onRailChanged();
}

void Rail::onError(const EndpointError& error) {
  const int status = error.completion_status;
  const TaskFailure failure{FailureReason::kUnreachable, error.why, nic_.index(), status};
  const bool at_peer = status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR;
  if (error.attempt != nullptr && (at_peer || status == IBV_WC_LOC_PROT_ERR)) {
    delegate_.onBufferError(*this, *error.attempt, at_peer, failure);
    return closeEndpoint(error.why);
  }
  const bool had_work = !endpoint_->in_flight.empty();
  const bool had_failed = health_.failed();
  closeEndpoint(error.why);
  health_.onFailure(now(), error.timed_out);
  setWanted(true);
  if (!had_failed) channel_.emit(EventType::kRailDown, nic_.index(), error.why);
  delegate_.onRailFailure(*this, failure, had_work);
}

void Rail::onReady() {
  const bool had_failed = health_.failed();
  health_.onReady(now());
  timer_->cancel();
  overdue_ = false;
  up_gauge_.set(counted_ ? 1 : 0);
  down_gauge_.set(0);
  updateSlow();
  if (had_failed) channel_.emit(EventType::kRailUp, nic_.index());
  delegate_.onRailChanged();
}

void Rail::onProgress(const Attempt* attempt) {
  setOverdue(false);
  updateSlow();
  if (attempt != nullptr) delegate_.onBuffersReached(*this, *attempt);
  if (endpoint_->in_flight.empty()) cache_.onDrained();
  if (channel_.hasWaitingWork()) channel_.scheduleAdvance();
}

bool Rail::onOverdue() {
  setOverdue(true);
  return delegate_.isOvertaken(*this);
}

void Rail::updateSlow() {
  const bool slow = health_.idleLatency() > delegate_.neededLatency() ||
                    (endpoint_ && !delegate_.anyRailUp() && now() >= slowToConnectAt());
  if (std::exchange(slow_, slow) != slow) delegate_.onRailChanged();
}

void Rail::setOverdue(bool overdue) {
  if (std::exchange(overdue_, overdue) != overdue) delegate_.onRailChanged();
}

}  // namespace moonquake::rdma
