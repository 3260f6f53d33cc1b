#pragma once

#include <moonquake/engine.h>

#include <map>
#include <memory>
#include <string>

#include "engine/core/memory_registry.h"
#include "engine/core/named_segment.h"
#include "engine/core/segment_handle.h"
#include "engine/transports/common/control_service.h"
#include "engine/util/sharded_mutex.h"

namespace moonquake {

/// What a SegmentID refers to: either a plain handle or a named segment.
struct SegmentTableEntry {
  std::shared_ptr<SegmentHandle> handle{};
  std::shared_ptr<NamedSegment> named{};
};

/// The table of open segments. It also makes their control-plane calls: open, refresh and notify.
/// Thread-safe. Callbacks run on the network executor.
class SegmentTable {
 public:
  using RefreshCallback = std::function<void(const TaskFailure&, const SegmentDescription&)>;

  /// A new handle or, if it is null, the error in two forms: a Status for API calls, and a
  /// TaskFailure for tasks.
  struct OpenResult {
    std::shared_ptr<SegmentHandle> handle{};
    Status status{};
    TaskFailure failure{};
  };
  struct OpenRequest {
    std::string name;
    TimePoint deadline;
    bool is_snapshot = false;  ///< Whether the handle is for a named segment's snapshot.
    std::function<void(const OpenResult&)> done;
  };

  SegmentTable(ControlService& control, const MemoryRegistry& registry);

  void open(const std::string& name, OpenCallback done);
  Status openNamed(const std::string& name, SegmentID& id);
  Status close(SegmentID id);
  Status find(SegmentID id, SegmentTableEntry& segment) const;
  Status info(SegmentID id, SegmentInfo& info) const;
  const std::shared_ptr<SegmentHandle>& local() const { return local_; }

  /// Call these two only on the network executor. `request.done` may run before `openHandle`
  /// returns.
  void openHandle(const OpenRequest& request);
  SegmentSnapshotLru& snapshots() { return snapshots_; }

  /// Fetches the peer's current registrations, and updates the handle with them.
  void refresh(const std::shared_ptr<SegmentHandle>& handle, TimePoint deadline,
               RefreshCallback done);
  /// Refreshes after a short delay, during which calls for one handle are coalesced into one
  /// request.
  void refreshLater(const std::shared_ptr<SegmentHandle>& handle, TimePoint deadline,
                    RefreshCallback done);
  void notify(const std::shared_ptr<SegmentHandle>& handle, Notification notification,
              TimePoint deadline, NotifyCallback done);
  /// Delivers a notification to this engine itself.
  TaskFailure notifyLocal(Notification notification);

  static Status checkNotification(const Notification& notification);

 private:
  struct CoalescedRefresh {
    TimePoint deadline;
    std::vector<RefreshCallback> callbacks;
    std::unique_ptr<Timer> timer;
  };

  void resolveName(const OpenRequest& request);
  /// Fetches the peer's description. If `incarnation` is set, `name` is the canonical name behind
  /// an alias, and must belong to exactly that incarnation.
  void describePeer(const OpenRequest& request, const std::string& name, const Address& address,
                    std::optional<std::uint64_t> incarnation);
  void openFile(const OpenRequest& request);
  void flushRefreshes(const std::shared_ptr<SegmentHandle>& handle);
  /// Detects whether the peer is on this host. This must precede routing any task by the
  /// description.
  void detectSameHost(const PeerRef& ref, SegmentDescription& description);
  SegmentID add(SegmentTableEntry segment);

  ControlService& control_;
  const EngineRuntime& runtime_;
  const MemoryRegistry& registry_;
  std::shared_ptr<SegmentHandle> local_;
  SegmentSnapshotLru snapshots_;
  /// Used only on the network executor.
  std::map<const SegmentHandle*, CoalescedRefresh> coalesced_;
  mutable ShardedMutex mutex_;
  std::map<SegmentID, SegmentTableEntry> entries_ GUARDED_BY(mutex_);
  SegmentID last_id_ GUARDED_BY(mutex_) = LOCAL_SEGMENT_ID;
  GaugeContribution segment_gauge_ GUARDED_BY(mutex_){runtime_.reporter.counters().segments, 0};
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
