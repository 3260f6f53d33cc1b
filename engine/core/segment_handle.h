#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/control/retried_calls.h"
#include "engine/control/task_route.h"
#include "engine/core/peer_uptime_clock.h"
#include "engine/core/range_lookup_cache.h"
#include "engine/core/region_match.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// A peer's segment as one `openSegment` saw it: bound to one incarnation, and pinned to every
/// registration that it has seen. It learns of new ranges, unless it is a name's snapshot, but
/// never of a pinned one's successor. Thread-safe.
class Handle : public std::enable_shared_from_this<Handle> {
 public:
  Handle(std::shared_ptr<PeerRef> peer, const Description& description, bool snapshot = false);

  const std::shared_ptr<PeerRef>& peer() const { return peer_; }
  const Identity& identity() const { return identity_; }
  /// The peer's, when this was opened.
  Duration uptime() const { return uptime_; }
  bool local() const { return peer_->isSelf(); }

  /// The pinned registration that holds the range, or none if the handle has seen no byte of it. An
  /// error if a registration holds only a part.
  Status find(const Range& range, RegionMatch& match) const;

  /// Pins what is new in a later description of the same identity.
  void learn(const Description& description);

  /// By all the descriptions that it has seen.
  PeerClock clock() const;
  void narrowClock(const PeerClock& earlier);

  /// Spaces out the refreshes that no task waits for.
  bool takeRefreshTurn(TimePoint now);

  std::vector<RegionInfo> regions() const;

 private:
  const std::shared_ptr<PeerRef> peer_;
  const Identity identity_;
  const Duration uptime_;
  mutable Mutex mutex_;
  bool complete_ GUARDED_BY(mutex_) = false;                       ///< It pins no more.
  std::map<std::uint64_t, RegionInfo> pinned_ GUARDED_BY(mutex_);  ///< By address.
  mutable RangeHints<decltype(pinned_)> hints_ GUARDED_BY(mutex_);
  PeerClock clock_ GUARDED_BY(mutex_);
  TimePoint next_refresh_ GUARDED_BY(mutex_){};
};

}  // namespace moonquake
