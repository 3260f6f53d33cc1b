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

/// A peer's segment as one `openSegment` saw it. The handle is bound to one incarnation, and to
/// every registration that it has seen. It learns of newly registered ranges, unless it is a named
/// segment's snapshot, but never of a registration that replaces one to which it is bound.
/// Thread-safe.
class SegmentHandle : public std::enable_shared_from_this<SegmentHandle> {
 public:
  SegmentHandle(std::shared_ptr<PeerRef> peer, const SegmentDescription& description,
                bool is_snapshot = false);

  const std::shared_ptr<PeerRef>& peer() const { return peer_; }
  const PeerIdentity& identity() const { return identity_; }
  /// Returns the peer's uptime at the time when this handle was opened.
  Duration uptime() const { return uptime_; }
  bool local() const { return peer_->isSelf(); }

  /// Finds the known registration that holds the range. `match` is left empty if the handle knows
  /// no byte of the range. Returns an error if a registration holds only part of it.
  Status find(const AddressRange& range, RegionMatch& match) const;

  /// Binds the handle to the new registrations in a later description of the same peer identity.
  void update(const SegmentDescription& description);

  /// Returns the estimate of the peer's clock from all the descriptions that the handle has seen.
  PeerUptimeClock clock() const;
  void narrowClock(const PeerUptimeClock& earlier);

  /// Rate-limits background refreshes, for which no task waits. Returns true if one may start now.
  bool tryStartRefresh(TimePoint now);

  std::vector<RegionInfo> regions() const;

 private:
  const std::shared_ptr<PeerRef> peer_;
  const PeerIdentity identity_;
  const Duration uptime_;
  mutable Mutex mutex_;
  bool is_snapshot_ GUARDED_BY(mutex_) = false;  ///< A snapshot adds no new regions.
  std::map<std::uint64_t, RegionInfo> regions_ GUARDED_BY(mutex_);  ///< Keyed by base address.
  mutable RangeLookupCache<decltype(regions_)> lookup_cache_ GUARDED_BY(mutex_);
  PeerUptimeClock clock_ GUARDED_BY(mutex_);
  TimePoint next_refresh_ GUARDED_BY(mutex_){};
};

}  // namespace moonquake
