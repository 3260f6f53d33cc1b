#pragma once

#include <moonquake/types.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/core/memory_registry.h"
#include "engine/core/segment_table.h"
#include "engine/core/task_run.h"

namespace moonquake {

/// Longer timeouts are clamped to this, so that no deadline overflows.
inline constexpr Duration kMaxTransferTimeout = std::chrono::hours(24 * 365);

/// The tasks that one `submitTransfer` creates.
struct TaskSubmission {
  std::vector<Request> requests;
  TaskRuns runs;
  std::map<SegmentID, std::shared_ptr<NamedSegmentSubmission>>
      calls;  ///< One for each named segment.
};

/// Turns requests into runs of tasks, by validating them and finding the registration at each end.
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

  /// Creates a task for every request, or for none, and numbers them from `first`. Each task takes
  /// a slot in its peer's queue, which `releaseQueueSlots` returns. A task whose remote range needs
  /// a refresh is left in kUnresolved. A task on a named segment is left in kWaiting, and takes its
  /// slot when it starts.
  Status makeTasks(std::span<const Request> requests, std::size_t first,
                   TaskSubmission& submission) const;
  static void releaseQueueSlots(const TaskRun& run) {
    run.route.peer->unfinished_tasks -= run.size();
  }

  /// Resolves a task again after its handle has been updated from `description`. The task stays
  /// unresolved if it takes another refresh to tell whether the remote memory is older than the
  /// task.
  TaskFailure resolveAfterRefresh(TaskRun& run, const SegmentDescription& description) const;
  /// Makes a waiting run ready through a snapshot's handle, or returns why it cannot start. The
  /// tasks that are not in the first one's remote registration are split off, and go on waiting.
  TaskFailure resolveOnSnapshot(TaskRun& run, SegmentHandle& handle, TaskRuns& runs) const;
  /// Returns whether the task's buffers in this engine still have the same registrations.
  bool stillRegistered(TaskRun& run) const;

 private:
  Status prepare(TaskRun& run, TimePoint now, RegionPair& regions,
                 TaskSubmission& submission) const;
  Status findTarget(SegmentID id, TaskRun& run, TaskSubmission& submission) const;
  /// Leaves `match` empty if the run's handle knows no byte of its first range.
  Status findRemote(const TaskRun& run, RegionMatch& match) const;
  Status resolveRemote(TaskRun& run, RegionPair& regions) const;
  /// Checks permissions, and fills in the route and the candidate transports, once both
  /// registrations are known.
  void setRoute(TaskRun& run, const RegionPair& regions) const;

  const EngineRuntime& runtime_;
  const MemoryRegistry& registry_;
  SegmentTable& segments_;
};

}  // namespace moonquake
