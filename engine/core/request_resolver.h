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

/// A longer one is cut to this, so that no deadline overflows.
inline constexpr Duration kLongestTimeout = std::chrono::hours(24 * 365);

/// What one submission becomes.
struct Submission {
  std::vector<Task> tasks;
  std::map<SegmentID, std::shared_ptr<NamedCall>> calls;  ///< One for each named segment.
};

/// Turns requests into tasks, by finding the registration at each end. Thread-safe.
class Resolver {
 public:
  /// The registrations at the two ends of a request.
  struct Ends {
    RegionMatch local;
    RegionMatch remote;
  };

  Resolver(const Runtime& runtime, const Registry& registry, Segments& segments)
      : runtime_(runtime), registry_(registry), segments_(segments) {}

  /// All or nothing. Each task has a place in its peer's queue, which `release` gives back. One
  /// whose remote range needs a refresh is left unresolved. One by name is left waiting, and gets
  /// its place when it is started.
  Status admit(std::span<const Request> requests, Submission& submission) const;
  static void release(PeerRef& peer, std::uint64_t tasks) { peer.unfinished_tasks -= tasks; }

  /// For an unresolved task, whose handle has just learned from `seen`. It stays unresolved if
  /// only another refresh can tell whether the memory there is older than the task.
  Failure resolveAfterRefresh(Task& task, const Description& seen) const;
  /// Makes a waiting task ready to go through that snapshot's handle, or gives why it cannot.
  /// `ends` is kept from task to task of one handle, and saves their look-ups.
  Failure bind(Task& task, Handle& handle, Ends& ends) const;
  /// Whether the registrations that this engine holds for the task are still the same.
  bool stillRegistered(Task& task) const;

 private:
  Status prepare(const Request& request, TimePoint now, Task& task, Ends& ends,
                 Submission& submission) const;
  Status findTarget(SegmentID id, Task& task, Submission& submission) const;
  Status resolveRemote(Task& task, Ends& ends) const;
  /// For a task whose two registrations have been found.
  void route(Task& task, const Ends& ends) const;

  const Runtime& runtime_;
  const Registry& registry_;
  Segments& segments_;
};

}  // namespace moonquake
