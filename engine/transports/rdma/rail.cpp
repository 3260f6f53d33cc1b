#include "engine/transports/rdma/rail.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

constexpr int kStrikesToBeDown = 3;
constexpr Duration kFirstRest = 4ms;
constexpr Duration kLongestRest = 1s;
constexpr Duration kLongestRestWhileStarving = 50ms;
// Only this long without a fault shortens the rest again, so a flapping rail stays out of the way.
constexpr Duration kForgivenAfter = 5s;
constexpr Duration kLongestToConnect = 2s;
constexpr Duration kSearchSpacing = 10ms;
// Work that a rail would need this many watchdog periods for is worth a new connection to take
// back.
constexpr int kWatchdogsOfBacklog = 4;
// In a row. One long wait is only a queue that the slices behind it have sat out too.
constexpr int kSlowSlicesToGiveUp = 3;

}  // namespace

Rail::Rail(Lane& lane, Rail::Owner& owner, EndpointCache& cache, Nic& nic, std::uint32_t remote_nic,
           Kind kind)
    : lane_(lane),
      owner_(owner),
      cache_(cache),
      nic_(nic),
      kind_(kind),
      plan_{.remote_nic = remote_nic, .probe_first = kind != Kind::kMain},
      rest_(kFirstRest, kLongestRest),
      time_to_connect_(lane.runtime().settings.rdma.watchdog, kLongestToConnect),
      timer_(lane.runtime().network.makeTimer([&lane] { lane.advance(); })) {}

bool Rail::down() const { return resting_ && strikes_ >= kStrikesToBeDown; }

TimePoint Rail::nextAttempt(Demand demand) const {
  if (demand != Demand::kStarving) return rested_at_;
  if (!down()) return next_search_at_;
  return std::min(rested_at_, attempted_at_ + kLongestRestWhileStarving);
}

void Rail::tend(Demand demand) {
  // A resting rail reconnects unasked: work that has moved to another transport would never ask.
  if (endpoint_ || (demand == Demand::kNone && !resting_)) return;
  const TimePoint now = lane_.runtime().env.now();
  if (now < nextAttempt(demand)) return timer_->arm(nextAttempt(demand));
  if (demand != Demand::kStarving && now < ask_cache_at_) return timer_->arm(ask_cache_at_);

  cache_.ask(*this);
  if (!endpoint_ && attempted_at_ < now)
    timer_->arm(ask_cache_at_ = now + EndpointCache::kAskEvery);
}

bool Rail::idle() const {
  return up() && endpoint_->in_flight.empty() && (leaving() || !lane_.hasWaitingWork());
}

bool Rail::overdue(TimePoint now) const {
  return ready_since_ == TimePoint::max() && now - attempted_at_ >= time_to_connect_.wait();
}

void Rail::throwOut() {
  time_to_connect_.grow();
  onFault({"it did not connect in its turn"});
}

void Rail::tryNextRemoteNic() {
  close("that NIC lacks a buffer");
  next_search_at_ = attempted_at_ + kSearchSpacing;
  ++plan_.remote_nic;
}

void Rail::moveIn(bool contested) {
  plan_.probe_first = plan_.probe_first || contested;
  ready_since_ = TimePoint::max();
  attempted_at_ = lane_.runtime().env.now();
  plan_.other_peers = owner_.otherPeers();
  Endpoint::Owner& owner = *this;
  endpoint_ = std::make_unique<Endpoint>(lane_, nic_, owner, plan_);
  endpoint_->connect();
}

void Rail::close(const std::string& why) {
  counted_up_.set(0);
  slow_slices_ = 0;
  cache_.remove(*this);
  if (endpoint_) lane_.retire(std::move(endpoint_), why);
}

void Rail::onFault(const Fault& fault) {
  const TimePoint now = lane_.runtime().env.now();
  const bool was_up = up();
  const bool had_work = !endpoint_->in_flight.empty();
  const bool silent = fault.silence > Duration::zero();
  close(fault.why);

  // A silent probe has already kept work waiting twice, so it counts double.
  strikes_ = std::min(strikes_ + (silent && !was_up ? 2 : 1), kStrikesToBeDown);
  if (now - failed_at_ > kForgivenAfter) rest_.reset();
  failed_at_ = now;
  rested_at_ = (was_up ? now : attempted_at_) + rest_.wait();
  rest_.grow();
  // The path may only be slow. If so the next probe passes, and measures how slow.
  if (silent) (was_up ? plan_.slice_patience : plan_.patience) = 2 * fault.silence;
  if (kind_ == Kind::kSpare) ++plan_.remote_nic;
  plan_.probe_first = true;

  // A spare is not tried again while a main rail works, so it would read as down for ever.
  if (kind_ == Kind::kMain) counted_down_.set(1);
  if (!std::exchange(resting_, true)) lane_.emit(EventType::kRailDown, nic_.index(), fault.why);
  owner_.onRailFault(
      *this, {FailureReason::kUnreachable, fault.why, nic_.index(), fault.completion_status},
      had_work);
}

void Rail::onReady() {
  ready_since_ = lane_.runtime().env.now();
  if (ready_since_ - attempted_at_ < time_to_connect_.wait() / 4) time_to_connect_.shrink();
  plan_.probe_first = kind_ == Kind::kSpare;
  plan_.patience = Duration::zero();
  counted_up_.set(1);
  counted_down_.set(0);
  if (std::exchange(resting_, false)) lane_.emit(EventType::kRailUp, nic_.index());
  lane_.resumePostponed();
}

void Rail::onSliceLanded() {
  strikes_ = 0;
  plan_.slice_patience = Duration::zero();
  if (endpoint_->in_flight.empty()) cache_.onDrained();
  const Duration backlog = endpoint_->pace().toDrain();
  const bool outpaced = backlog > kWatchdogsOfBacklog * lane_.runtime().settings.rdma.watchdog &&
                        owner_.outpaced(*this);
  slow_slices_ = outpaced ? slow_slices_ + 1 : 0;
  if (slow_slices_ == kSlowSlicesToGiveUp) return onFault({"it is far slower than another rail"});
  if (lane_.hasWaitingWork() || kind_ == Kind::kSpare) lane_.advanceSoon();
}

}  // namespace moonquake::rdma
