#pragma once

#include <moonquake/engine.h>

#include <map>
#include <memory>
#include <string>

#include "engine/core/handle.h"
#include "engine/core/registry.h"
#include "engine/net/control_service.h"

namespace moonquake {

/// The open handles, and the calls that go through them to the control plane. Thread-safe.
/// Callbacks run on the network executor.
class Segments {
 public:
  using RefreshCallback = std::function<void(const Failure&, const Description&)>;

  Segments(ControlService& control, const Registry& registry);

  void open(const std::string& name, OpenCallback done);
  Status close(SegmentID id);
  Status find(SegmentID id, std::shared_ptr<Handle>& handle) const;
  Status info(SegmentID id, SegmentInfo& info) const;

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

  void lookUp(const std::string& name, TimePoint deadline, const OpenCallback& done);
  /// With an `incarnation`, `name` is what an alias led to, and must be that very engine.
  void ask(const std::string& name, const Address& address, TimePoint deadline,
           std::optional<std::uint64_t> incarnation, const OpenCallback& done);
  void openFile(const std::string& name, TimePoint deadline, const OpenCallback& done);
  void endGathering(const std::shared_ptr<Handle>& handle);
  /// Finds out whether the peer is on this host, before any task is routed by the description.
  void meet(const PeerRef& ref, const Description& seen);
  SegmentID add(std::shared_ptr<Handle> handle);

  ControlService& control_;
  const Runtime& runtime_;
  const Registry& registry_;
  std::map<const Handle*, Gathering> gatherings_;  ///< Belongs to the network executor.
  mutable Mutex mutex_;
  std::map<SegmentID, std::shared_ptr<Handle>> handles_ GUARDED_BY(mutex_);
  SegmentID ids_issued_ GUARDED_BY(mutex_) = LOCAL_SEGMENT_ID;
  Share counted_ GUARDED_BY(mutex_){runtime_.reporter.counters().segments, 0};
  Lifetime lifetime_;
};

}  // namespace moonquake
