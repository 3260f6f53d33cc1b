#pragma once

#include <moonquake/engine.h>

#include <map>
#include <memory>
#include <string>

#include "engine/core/memory_registry.h"
#include "engine/core/named_segment.h"
#include "engine/core/segment_handle.h"
#include "engine/transports/common/control_service.h"

namespace moonquake {

/// What a SegmentID stands for: one of the two.
struct Segment {
  std::shared_ptr<Handle> handle{};
  std::shared_ptr<NamedSegment> named{};
};

/// The open handles, and the calls that go through them to the control plane. Thread-safe.
/// Callbacks run on the network executor.
class Segments {
 public:
  using RefreshCallback = std::function<void(const Failure&, const Description&)>;

  /// A new handle, or why there is none: as a call's status, and as a task's failure.
  struct Opening {
    std::shared_ptr<Handle> handle{};
    Status status{};
    Failure failure{};
  };
  struct Query {
    std::string name;
    TimePoint deadline;
    bool by_name = false;  ///< The handle is for a named segment's snapshot.
    std::function<void(const Opening&)> done;
  };

  Segments(ControlService& control, const Registry& registry);

  void open(const std::string& name, OpenCallback done);
  Status openNamed(const std::string& name, SegmentID& id);
  Status close(SegmentID id);
  Status find(SegmentID id, Segment& segment) const;
  Status info(SegmentID id, SegmentInfo& info) const;
  const std::shared_ptr<Handle>& local() const { return local_; }

  /// These two are for the network executor. The query may be answered before this returns.
  void resolve(const Query& query);
  SnapshotCache& snapshots() { return snapshots_; }

  /// Asks the peer what it has now, and has the handle learn from it.
  void refresh(const std::shared_ptr<Handle>& handle, TimePoint deadline, RefreshCallback done);
  /// The same after a pause, in which calls for one handle gather into one question.
  void refreshLater(const std::shared_ptr<Handle>& handle, TimePoint deadline,
                    RefreshCallback done);
  void notify(const std::shared_ptr<Handle>& handle, Notification notification, TimePoint deadline,
              NotifyCallback done);
  /// To this engine itself.
  Failure notifyLocal(Notification notification);

  static Status check(const Notification& notification);

 private:
  struct Gathering {
    TimePoint deadline;
    std::vector<RefreshCallback> callbacks;
    std::unique_ptr<Timer> timer;
  };

  void lookUp(const Query& query);
  /// With an `incarnation`, `name` is what an alias led to, and must be that very engine.
  void ask(const Query& query, const std::string& name, const Address& address,
           std::optional<std::uint64_t> incarnation);
  void openFile(const Query& query);
  void endGathering(const std::shared_ptr<Handle>& handle);
  /// Finds out whether the peer is on this host, before any task is routed by the description.
  void meet(const PeerRef& ref, Description& seen);
  SegmentID add(Segment segment);

  ControlService& control_;
  const Runtime& runtime_;
  const Registry& registry_;
  std::shared_ptr<Handle> local_;
  SnapshotCache snapshots_;
  std::map<const Handle*, Gathering> gatherings_;  ///< Belongs to the network executor.
  mutable Mutex mutex_;
  std::map<SegmentID, Segment> handles_ GUARDED_BY(mutex_);
  SegmentID ids_issued_ GUARDED_BY(mutex_) = LOCAL_SEGMENT_ID;
  Share counted_ GUARDED_BY(mutex_){runtime_.reporter.counters().segments, 0};
  Lifetime lifetime_;
};

}  // namespace moonquake
