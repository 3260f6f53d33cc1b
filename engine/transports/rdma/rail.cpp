#include "engine/transports/rdma/rail.h"

#include <utility>

namespace moonquake::rdma {

Rail::Rail(PeerChannel& channel, Rail::Delegate& delegate, EndpointCache& cache, Nic& nic,
           std::uint32_t remote_nic, Role role)
    : channel_(channel),
      delegate_(delegate),
      cache_(cache),
      nic_(nic),
      role_(role),
      options_{.remote_nic = remote_nic, .probe_first = role != Role::kPrimary},
      health_(channel.runtime().settings.rdma.watchdog),
      timer_(channel.runtime().network.makeTimer([&channel] { channel.advance(); })) {}

void Rail::maintain(ChannelBacklog demand) {
  // A failed rail reconnects even without demand, because work that has failed over to another
  // transport would never ask for it.
  if (endpoint_ || (demand == ChannelBacklog::kNone && !failed())) return;
  const TimePoint now = channel_.runtime().env.now();
  const bool starved = demand == ChannelBacklog::kStarved;
  if (const TimePoint due = health_.nextConnectTime(starved); now < due) return timer_->arm(due);
  if (!starved && now < next_slot_request_at_) return timer_->arm(next_slot_request_at_);

  cache_.requestSlot(*this);
  if (!endpoint_ && health_.connectStartedAt() < now)
    timer_->arm(next_slot_request_at_ = now + EndpointCache::kRequestInterval);
}

bool Rail::idle() const {
  return up() && endpoint_->in_flight.empty() && (evicting() || !channel_.hasWaitingWork());
}

void Rail::evictOnConnectTimeout() {
  health_.onConnectTimeout();
  onError({"the connection timed out while other rails waited for a cache slot"});
}

void Rail::tryNextRemoteNic() {
  close("a buffer is not registered with that NIC of the peer");
  health_.onRemoteNicUnsuitable();
  ++options_.remote_nic;
}

void Rail::onSlotGranted(bool contended) {
  options_.probe_first = options_.probe_first || contended;
  health_.onConnectStarted(channel_.runtime().env.now());
  options_.other_peers = delegate_.otherPeers();
  Endpoint::Delegate& delegate = *this;
  endpoint_ = std::make_unique<Endpoint>(channel_, nic_, delegate, options_);
  endpoint_->connect();
}

void Rail::close(const std::string& why) {
  up_gauge_.set(0);
  cache_.remove(*this);
  if (endpoint_) channel_.closeAndRequeue(std::move(endpoint_), why);
}

void Rail::onError(const EndpointError& error) {
  const TimePoint now = channel_.runtime().env.now();
  const bool was_up = up();
  const bool had_work = !endpoint_->in_flight.empty();
  const bool timed_out = error.expired_timeout > Duration::zero();
  close(error.why);

  const bool had_failed = failed();
  health_.onFailure(now, was_up, timed_out);
  // The path may only be slow. If so, the next probe passes with the doubled timeout, and measures
  // how slow.
  if (timed_out)
    (was_up ? options_.min_slice_timeout : options_.min_timeout) = 2 * error.expired_timeout;
  if (role_ == Role::kBackup) ++options_.remote_nic;
  options_.probe_first = true;

  // A backup rail is not retried while a primary rail works, so it would be counted as down
  // forever.
  if (role_ == Role::kPrimary) down_gauge_.set(1);
  if (!had_failed) channel_.emit(EventType::kRailDown, nic_.index(), error.why);
  delegate_.onRailFailure(
      *this, {FailureReason::kUnreachable, error.why, nic_.index(), error.completion_status},
      had_work);
}

void Rail::onReady() {
  const bool had_failed = failed();
  health_.onReady(channel_.runtime().env.now());
  options_.probe_first = role_ == Role::kBackup;
  options_.min_timeout = Duration::zero();
  up_gauge_.set(1);
  down_gauge_.set(0);
  if (had_failed) channel_.emit(EventType::kRailUp, nic_.index());
  channel_.resumePostponed();
}

void Rail::onSliceCompleted() {
  options_.min_slice_timeout = Duration::zero();
  if (endpoint_->in_flight.empty()) cache_.onDrained();
  const bool too_slow = health_.onSliceCompleted(endpoint_->rate().timeToDrain(),
                                                 [this] { return delegate_.isOutpaced(*this); });
  if (too_slow) return onError({"the rail is far slower than another"});
  if (channel_.hasWaitingWork() || role_ == Role::kBackup) channel_.scheduleAdvance();
}

}  // namespace moonquake::rdma
