#include "engine/transports/rdma/rail_health.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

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

}  // namespace

RailHealth::RailHealth(Duration watchdog_period)
    : max_backlog_(kMaxBacklogPeriods * watchdog_period),
      backoff_(kInitialBackoff, kMaxBackoff),
      connect_timeout_(watchdog_period, kMaxConnectTimeout) {}

TimePoint RailHealth::nextConnectTime(bool starved) const {
  if (!starved) return backoff_until_;
  if (!down()) return next_nic_search_at_;
  return std::min(backoff_until_, connect_started_at_ + kMaxBackoffWhileStarved);
}

bool RailHealth::connectTimedOut(TimePoint now) const {
  return ready_since_ == TimePoint::max() && now - connect_started_at_ >= connect_timeout_.delay();
}

void RailHealth::onConnectStarted(TimePoint now) {
  connect_started_at_ = now;
  ready_since_ = TimePoint::max();
  slow_slices_ = 0;
}

void RailHealth::onReady(TimePoint now) {
  ready_since_ = now;
  failed_ = false;
  if (now - connect_started_at_ < connect_timeout_.delay() / 4) connect_timeout_.shrink();
}

void RailHealth::onFailure(TimePoint now, bool was_up, bool timed_out) {
  failed_ = true;
  // A probe that timed out has already kept work waiting twice, so it counts as two failures.
  consecutive_failures_ =
      std::min(consecutive_failures_ + (timed_out && !was_up ? 2 : 1), kFailuresUntilDown);
  if (now - failed_at_ > kBackoffResetAfter) backoff_.reset();
  failed_at_ = now;
  backoff_until_ = (was_up ? now : connect_started_at_) + backoff_.next();
}

void RailHealth::onRemoteNicUnsuitable() {
  next_nic_search_at_ = connect_started_at_ + kNicSearchInterval;
}

}  // namespace moonquake::rdma
