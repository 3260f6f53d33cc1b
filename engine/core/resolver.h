#pragma once

#include <moonquake/types.h>

#include <span>
#include <vector>

#include "engine/core/registry.h"
#include "engine/core/segments.h"
#include "engine/core/task.h"

namespace moonquake {

/// Turns requests into tasks, by finding the registration at each end. Thread-safe.
class Resolver {
 public:
  Resolver(const Runtime& runtime, const Registry& registry, Segments& segments)
      : runtime_(runtime), registry_(registry), segments_(segments) {}

  /// All or nothing. Each task has a place in its peer's queue, which `release` gives back. One
  /// whose remote range needs a refresh is left unresolved.
  Status admit(std::span<const Request> requests, std::vector<Task>& tasks) const;
  static void release(PeerRef& peer, std::uint64_t tasks) { peer.unfinished_tasks -= tasks; }

  /// For an unresolved task, whose handle has just learned from `seen`.
  Failure resolveAfterRefresh(Task& task, const Description& seen) const;
  /// Whether the registrations that this engine holds for the task are still the same.
  bool stillRegistered(Task& task) const;

 private:
  struct Ends {
    RegionMatch local;
    RegionMatch remote;
  };

  Status prepare(const Request& request, TimePoint now, Task& task, Ends& ends) const;
  Status resolveRemote(Task& task, Ends& ends) const;

  const Runtime& runtime_;
  const Registry& registry_;
  Segments& segments_;
};

}  // namespace moonquake
