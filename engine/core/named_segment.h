#pragma once

#include <moonquake/engine.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/control/range_history.h"
#include "engine/core/segment_handle.h"
#include "engine/util/mutex.h"

namespace moonquake {

class SegmentTable;

/// What one lookup of a named segment found. Immutable.
struct SegmentSnapshot {
  std::shared_ptr<SegmentHandle> handle;  ///< This handle never learns of new ranges.
  /// The ranges that earlier processes with this name had registered.
  ConservativeRangeSet earlier_ranges{};
  TimePoint last_gap = TimePoint::min();  ///< See `RegisteredRangeHistory::lastGap`.
};

/// The result of looking up a named segment: either a failure or a snapshot.
struct SegmentLookupResult {
  TaskFailure failure{};
  std::shared_ptr<const SegmentSnapshot> snapshot{};
};

/// The state behind an `openNamedSegment` handle: a name, and the latest snapshot of the peer that
/// has that name. Thread-safe. Callbacks run on the network executor.
class NamedSegment : public std::enable_shared_from_this<NamedSegment> {
 public:
  using LookupCallback = std::function<void(const SegmentLookupResult&)>;

  /// What the segment knows about its peer. Each call copies this when it starts.
  struct CachedState {
    /// Null before the first lookup, after an eviction, and always for a file.
    std::shared_ptr<const SegmentSnapshot> snapshot;
    PeerIdentity identity;
    /// The incarnation that the user accepted with `reopen`, and whose addresses the user therefore
    /// knows.
    std::uint64_t accepted_incarnation = 0;
    TimePoint accepted_at = TimePoint::min();
  };

  NamedSegment(const EngineRuntime& runtime, SegmentTable& segments, std::string name);

  const std::string& name() const { return placeholder_->peer()->name; }
  /// Returns a handle that knows only the name, for tasks that have no snapshot yet.
  SegmentHandle& placeholderHandle() const { return *placeholder_; }
  /// Returns the cached state, and marks the segment as recently used.
  CachedState state();

  /// Fetches a new snapshot. The request to the peer is sent after this call, and concurrent
  /// lookups may share it. If the peer has fenced this engine, the lookup fails and the state is
  /// unchanged.
  void lookUp(TimePoint deadline, LookupCallback done);
  /// Fetches a new snapshot and accepts the peer as it is, even after a fence or a restart.
  void reopen(TimePoint deadline, StatusCallback done);
  /// Sends a notification to the process that has the name at the time of this call.
  void notify(Notification notification, TimePoint deadline, NotifyCallback done);

  /// Drops the snapshot, and with it the connections, unless the segment has been used since the
  /// previous call of this method. Returns whether it did. Call it only on the network executor.
  bool evictIfUnused();

 private:
  /// The state of one `notify` call, across its lookups and retries.
  struct NotifyCall {
    Notification notification;
    TimePoint started_at;
    TimePoint deadline;
    NotifyCallback done;
    PeerIdentity identity;
    /// The failure of an earlier send to `identity`, which may nevertheless have arrived.
    TaskFailure maybe_sent{};
    int replies = 0;
  };

  void startLookup();
  SegmentLookupResult cacheSnapshot(std::shared_ptr<SegmentHandle> handle, bool is_reopen);
  void lookUpAndNotify(const std::shared_ptr<NotifyCall>& call);

  const EngineRuntime& runtime_;
  SegmentTable& segments_;
  const std::shared_ptr<SegmentHandle> placeholder_;
  RegisteredRangeHistory range_history_;  ///< Used only on the network executor.

  Mutex mutex_;
  CachedState state_ GUARDED_BY(mutex_);
  bool used_ GUARDED_BY(mutex_) = false;
  bool lookup_in_flight_ GUARDED_BY(mutex_) = false;
  /// These wait for the next request to the peer.
  std::vector<LookupCallback> waiters_ GUARDED_BY(mutex_);
  TimePoint waiters_deadline_ GUARDED_BY(mutex_){};
};

/// Limits how many named segments hold a snapshot, since some callers never close theirs. It evicts
/// the least recently used first, by the clock algorithm. Use it only on the network executor.
class SegmentSnapshotLru {
 public:
  static constexpr std::size_t kCapacity = 4096;

  /// Tracks a segment that has just received a snapshot, and evicts another if the cache is full.
  void add(std::weak_ptr<NamedSegment> segment);

 private:
  std::deque<std::weak_ptr<NamedSegment>> segments_;
};

}  // namespace moonquake
