#pragma once

#include <moonquake/types.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/core/memory_registry.h"
#include "engine/core/segment_table.h"
#include "engine/core/task.h"

namespace moonquake {

/// Longer timeouts are clamped to this, so that no deadline overflows.
inline constexpr Duration kMaxTransferTimeout = std::chrono::hours(24 * 365);

/// The tasks that one `submitTransfer` creates.
struct TaskSubmission {
  std::vector<Task> tasks;
  std::map<SegmentID, std::shared_ptr<NamedSegmentSubmission>>
      calls;  ///< One for each named segment.
};

/// Turns requests into tasks, by validating them and finding the registration at each end.
/// Thread-safe.
class RequestResolver {
 public:
  /// The local and the remote registration of a request.
  struct RegionPair {
    RegionMatch local;
    RegionMatch remote;
  };

  RequestResolver(const EngineRuntime& runtime, const MemoryRegistry& registry,
                  SegmentTable& segments)
      : runtime_(runtime), registry_(registry), segments_(segments) {}

  /// Creates a task for every request, or for none. Each task takes a slot in its peer's queue,
  /// which `releaseQueueSlots` returns. A task whose remote range needs a refresh is left in
  /// kUnresolved. A task on a named segment is left in kWaiting, and takes its slot when it starts.
  Status makeTasks(std::span<const Request> requests, TaskSubmission& submission) const;
  static void releaseQueueSlots(PeerRef& peer, std::uint64_t tasks) {
    peer.unfinished_tasks -= tasks;
  }

  /// Resolves a task again after its handle has been updated from `description`. The task stays
  /// unresolved if it takes another refresh to tell whether the remote memory is older than the
  /// task.
  TaskFailure resolveAfterRefresh(Task& task, const SegmentDescription& description) const;
  /// Makes a waiting task ready to run through a snapshot's handle, or returns why it cannot. Pass
  /// the same `regions` for consecutive tasks on one handle, to save lookups.
  TaskFailure resolveOnSnapshot(Task& task, SegmentHandle& handle, RegionPair& regions) const;
  /// Returns whether the task's buffers in this engine still have the same registrations.
  bool stillRegistered(Task& task) const;

 private:
  Status prepare(const Request& request, TimePoint now, Task& task, RegionPair& regions,
                 TaskSubmission& submission) const;
  Status findTarget(SegmentID id, Task& task, TaskSubmission& submission) const;
  Status resolveRemote(Task& task, RegionPair& regions) const;
  /// Checks permissions, and fills in the route and the candidate transports, once both
  /// registrations are known.
  void setRoute(Task& task, const RegionPair& regions) const;

  const EngineRuntime& runtime_;
  const MemoryRegistry& registry_;
  SegmentTable& segments_;
};

}  // namespace moonquake
