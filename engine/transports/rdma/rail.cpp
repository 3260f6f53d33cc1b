#include "engine/transports/rdma/rail.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

constexpr int kFailuresUntilDown = 3;
constexpr Duration kInitialBackoff = 4ms;
constexpr Duration kMaxBackoff = 1s;
constexpr Duration kMaxBackoffWhileStarved = 50ms;
// The backoff is reset only after this long without a failure, so that a flapping rail stays out of
// the way.
constexpr Duration kBackoffResetAfter = 5s;
constexpr Duration kMaxConnectTimeout = 2s;
constexpr Duration kNicSearchInterval = 10ms;
// If a rail's backlog would take more than this many watchdog periods, moving that work to another
// rail is worth a reconnection.
constexpr int kMaxBacklogPeriods = 4;
// This many slices in a row must be slow. One long wait may only be a queue, through which the
// following slices have already passed.
constexpr int kMaxSlowSlices = 3;

}  // namespace

Rail::Rail(PeerChannel& channel, Rail::Delegate& delegate, EndpointCache& cache, Nic& nic,
           std::uint32_t remote_nic, Role role)
    : channel_(channel),
      delegate_(delegate),
      cache_(cache),
      nic_(nic),
      role_(role),
      options_{.remote_nic = remote_nic, .probe_first = role != Role::kPrimary},
      backoff_(kInitialBackoff, kMaxBackoff),
      connect_timeout_(channel.runtime().settings.rdma.watchdog, kMaxConnectTimeout),
      timer_(channel.runtime().network.makeTimer([&channel] { channel.advance(); })) {}

bool Rail::down() const { return failed_ && consecutive_failures_ >= kFailuresUntilDown; }

TimePoint Rail::nextConnectTime(WorkDemand demand) const {
  if (demand != WorkDemand::kStarved) return backoff_until_;
  if (!down()) return next_nic_search_at_;
  return std::min(backoff_until_, connect_started_at_ + kMaxBackoffWhileStarved);
}

void Rail::maintain(WorkDemand demand) {
  // A failed rail reconnects even without demand, because work that has failed over to another
  // transport would never ask for it.
  if (endpoint_ || (demand == WorkDemand::kNone && !failed_)) return;
  const TimePoint now = channel_.runtime().env.now();
  if (now < nextConnectTime(demand)) return timer_->arm(nextConnectTime(demand));
  if (demand != WorkDemand::kStarved && now < next_slot_request_at_)
    return timer_->arm(next_slot_request_at_);

  cache_.requestSlot(*this);
  if (!endpoint_ && connect_started_at_ < now)
    timer_->arm(next_slot_request_at_ = now + EndpointCache::kRequestInterval);
}

bool Rail::idle() const {
  return up() && endpoint_->in_flight.empty() && (evicting() || !channel_.hasWaitingWork());
}

bool Rail::connectTimedOut(TimePoint now) const {
  return ready_since_ == TimePoint::max() && now - connect_started_at_ >= connect_timeout_.delay();
}

void Rail::evictOnConnectTimeout() {
  connect_timeout_.grow();
  onError({"it did not connect in its turn"});
}

void Rail::tryNextRemoteNic() {
  close("that NIC lacks a buffer");
  next_nic_search_at_ = connect_started_at_ + kNicSearchInterval;
  ++options_.remote_nic;
}

void Rail::onSlotGranted(bool contended) {
  options_.probe_first = options_.probe_first || contended;
  ready_since_ = TimePoint::max();
  connect_started_at_ = channel_.runtime().env.now();
  options_.other_peers = delegate_.otherPeers();
  Endpoint::Delegate& delegate = *this;
  endpoint_ = std::make_unique<Endpoint>(channel_, nic_, delegate, options_);
  endpoint_->connect();
}

void Rail::close(const std::string& why) {
  up_gauge_.set(0);
  slow_slices_ = 0;
  cache_.remove(*this);
  if (endpoint_) channel_.closeAndRequeue(std::move(endpoint_), why);
}

void Rail::onError(const EndpointError& error) {
  const TimePoint now = channel_.runtime().env.now();
  const bool was_up = up();
  const bool had_work = !endpoint_->in_flight.empty();
  const bool timed_out = error.expired_timeout > Duration::zero();
  close(error.why);

  // A probe that timed out has already kept work waiting twice, so it counts as two failures.
  consecutive_failures_ =
      std::min(consecutive_failures_ + (timed_out && !was_up ? 2 : 1), kFailuresUntilDown);
  if (now - failed_at_ > kBackoffResetAfter) backoff_.reset();
  failed_at_ = now;
  backoff_until_ = (was_up ? now : connect_started_at_) + backoff_.delay();
  backoff_.grow();
  // The path may only be slow. If so, the next probe passes with the doubled timeout, and measures
  // how slow.
  if (timed_out)
    (was_up ? options_.min_slice_timeout : options_.min_timeout) = 2 * error.expired_timeout;
  if (role_ == Role::kBackup) ++options_.remote_nic;
  options_.probe_first = true;

  // A backup rail is not retried while a primary rail works, so it would be counted as down
  // forever.
  if (role_ == Role::kPrimary) down_gauge_.set(1);
  if (!std::exchange(failed_, true)) channel_.emit(EventType::kRailDown, nic_.index(), error.why);
  delegate_.onRailFailure(
      *this, {FailureReason::kUnreachable, error.why, nic_.index(), error.completion_status},
      had_work);
}

void Rail::onReady() {
  ready_since_ = channel_.runtime().env.now();
  if (ready_since_ - connect_started_at_ < connect_timeout_.delay() / 4) connect_timeout_.shrink();
  options_.probe_first = role_ == Role::kBackup;
  options_.min_timeout = Duration::zero();
  up_gauge_.set(1);
  down_gauge_.set(0);
  if (std::exchange(failed_, false)) channel_.emit(EventType::kRailUp, nic_.index());
  channel_.resumePostponed();
}

void Rail::onSliceCompleted() {
  consecutive_failures_ = 0;
  options_.min_slice_timeout = Duration::zero();
  if (endpoint_->in_flight.empty()) cache_.onDrained();
  const Duration backlog = endpoint_->rate().timeToDrain();
  const bool outpaced = backlog > kMaxBacklogPeriods * channel_.runtime().settings.rdma.watchdog &&
                        delegate_.isOutpaced(*this);
  slow_slices_ = outpaced ? slow_slices_ + 1 : 0;
  if (slow_slices_ == kMaxSlowSlices) return onError({"it is far slower than another rail"});
  if (channel_.hasWaitingWork() || role_ == Role::kBackup) channel_.scheduleAdvance();
}

}  // namespace moonquake::rdma
