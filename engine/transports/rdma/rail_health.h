#pragma once

#include <moonquake/env.h>

#include "engine/util/backoff.h"

namespace moonquake::rdma {

/// Decides, from the history of one rail, whether it is down, when it may connect again, and when
/// it is too slow to keep. It reads no clock and performs no action; its Rail does both.
class RailHealth {
 public:
  explicit RailHealth(Duration watchdog_period);

  /// Returns whether the rail has failed and has not been ready since.
  bool failed() const { return failed_; }
  /// Returns whether it has failed so many times in a row that work should not wait for it.
  bool down() const { return failed_ && consecutive_failures_ >= kFailuresUntilDown; }
  /// Returns the earliest time for the next connection. `starved` says that work is waiting which
  /// no rail can take, and shortens the backoff.
  TimePoint nextConnectTime(bool starved) const;
  TimePoint connectStartedAt() const { return connect_started_at_; }
  /// Returns when its connection last became ready, or TimePoint::max() if it has not yet.
  TimePoint readySince() const { return ready_since_; }
  /// Returns whether it has been connecting for too long to keep a cache slot that others wait for.
  bool connectTimedOut(TimePoint now) const;

  void onConnectStarted(TimePoint now);
  void onReady(TimePoint now);
  /// Counts a failure and starts a backoff. If the rail was not up, the backoff counts from when it
  /// began to connect.
  void onFailure(TimePoint now, bool was_up, bool timed_out);
  /// Doubles the connect timeout. A connection that takes under a quarter of it halves it again.
  void onConnectTimeout() { connect_timeout_.grow(); }
  /// Ends the current backoff. The next failure still doubles it.
  void cancelBackoff() { backoff_until_ = {}; }
  /// Limits how fast a starved rail that is not down goes through the peer's NICs.
  void onRemoteNicUnsuitable();

  /// Clears the count of failures, and returns whether the rail is so slow that its work should
  /// move. `backlog` is the time that it needs for its remaining work. `is_outpaced()` returns
  /// whether another rail would be much faster, and is called only if the backlog is long.
  [[nodiscard]] bool onSliceCompleted(Duration backlog, const auto& is_outpaced) {
    consecutive_failures_ = 0;
    slow_slices_ = backlog > max_backlog_ && is_outpaced() ? slow_slices_ + 1 : 0;
    return slow_slices_ >= kMaxSlowSlices;
  }

 private:
  static constexpr int kFailuresUntilDown = 3;
  /// This many slices in a row must be slow. One long wait may only be a queue, through which the
  /// following slices have already passed.
  static constexpr int kMaxSlowSlices = 3;

  const Duration max_backlog_;
  int consecutive_failures_ = 0;  ///< The failures since a slice last completed.
  int slow_slices_ = 0;
  bool failed_ = false;
  Backoff backoff_;
  Backoff connect_timeout_;
  TimePoint connect_started_at_{};
  TimePoint ready_since_ = TimePoint::max();
  TimePoint failed_at_{};
  TimePoint backoff_until_{};
  TimePoint next_nic_search_at_{};
};

}  // namespace moonquake::rdma
