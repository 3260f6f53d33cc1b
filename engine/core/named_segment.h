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

class Segments;

/// What one look-up of a name found. Immutable.
struct Snapshot {
  std::shared_ptr<Handle> handle;         ///< It learns of no new range.
  RangeSet earlier_footprint{};           ///< Of the processes that had the name before this one.
  TimePoint last_gap = TimePoint::min();  ///< As in Footprints.
};

/// The look-up's failure, or else its snapshot.
struct LookUpResult {
  Failure failure{};
  std::shared_ptr<const Snapshot> snapshot{};
};

/// A name, and the latest snapshot of whatever has that name. Thread-safe. Callbacks run on the
/// network executor.
class NamedSegment : public std::enable_shared_from_this<NamedSegment> {
 public:
  using LookUpCallback = std::function<void(const LookUpResult&)>;

  /// What a call goes by, from its start.
  struct State {
    /// Null before the first look-up, after an eviction, and always for a file.
    std::shared_ptr<const Snapshot> snapshot;
    Identity identity;
    /// The process that the caller has asked for by `reopen`, and so knows the addresses of.
    std::uint64_t accepted_incarnation = 0;
    TimePoint accepted_at = TimePoint::min();
  };

  NamedSegment(const Runtime& runtime, Segments& segments, std::string name);

  const std::string& name() const { return unresolved_->peer()->name; }
  /// Stands in for a handle in a task that has none yet. It knows only the name.
  Handle& unresolved() const { return *unresolved_; }
  /// Counts as a use.
  State state();

  /// The peer is asked after this call, in a question that other calls may share. If it has fenced
  /// this engine the look-up fails, and the state stays as it was.
  void lookUp(TimePoint deadline, LookUpCallback done);
  /// Asks the peer, and accepts it as it is: past a fence, and past a restart.
  void reopen(TimePoint deadline, StatusCallback done);
  /// To the process that has the name at this call.
  void notify(Notification notification, TimePoint deadline, NotifyCallback done);

  /// For the network executor: drops the snapshot, and so the connections, unless it was used since
  /// the last such call. Returns whether it did.
  bool evictIfUnused();

 private:
  struct Notifying {
    Notification notification;
    TimePoint begun;
    TimePoint deadline;
    NotifyCallback done;
    Identity identity;
    Failure maybe_sent{};  ///< How an attempt on `identity` ended, which may have arrived.
    int answers = 0;
  };

  void askForWaiters();
  LookUpResult adopt(std::shared_ptr<Handle> handle, bool reopens);
  void lookUpAndNotify(const std::shared_ptr<Notifying>& call);

  const Runtime& runtime_;
  Segments& segments_;
  const std::shared_ptr<Handle> unresolved_;
  Footprints footprints_;  ///< Belongs to the network executor.

  Mutex mutex_;
  State state_ GUARDED_BY(mutex_);
  bool used_ GUARDED_BY(mutex_) = false;
  bool asking_ GUARDED_BY(mutex_) = false;
  std::vector<LookUpCallback> waiters_ GUARDED_BY(mutex_);  ///< For the next question.
  TimePoint waiters_deadline_ GUARDED_BY(mutex_){};
};

/// Bounds the names that hold a snapshot, since some callers never close one. The least recently
/// used go first, by the clock algorithm. Belongs to the network executor.
class SnapshotCache {
 public:
  static constexpr std::size_t kCapacity = 4096;

  /// For a name that has just been given its snapshot.
  void add(std::weak_ptr<NamedSegment> segment);

 private:
  std::deque<std::weak_ptr<NamedSegment>> segments_;
};

}  // namespace moonquake
