// One live run of one scenario, with a process for each node. See docs/internals/live-runs.md.
//
// The workload, the fault schedules and the checkers are the simulator's, and run as they do there:
// in this process, on one thread. Only the engines run in other processes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/lockstep/lockstep.h"
#include "harness/run/run.h"

namespace moonquake::live {

struct LiveOptions {
  /// Real RDMA devices, of which each node uses the first `nics`. If there are none, the software
  /// device is used.
  std::vector<std::string> devices{};
  /// Gives each node a network namespace. It cannot be combined with devices or launchers.
  bool netns = false;
  /// Even without `netns`, a run uses namespaces, where they are allowed, if an engine opens its
  /// own sockets. This option keeps it on loopback, as it would be where they are not.
  bool own_sockets_on_loopback = false;
  /// Slots that should be on a GPU are held by the software CUDA implementation.
  bool soft_gpu = false;

  /// Shell commands that start an agent, which are assigned to the nodes round robin. If there are
  /// none, the nodes are forked.
  std::vector<std::string> launchers{};
  std::string program{};  ///< The path of the `moonquake` command on each launcher's machine.
  std::string build{};    ///< The build that the agents must report.

  /// Where a run in lockstep waits for a debugger. Its time counts as the scenario's times do.
  std::optional<lockstep::StopPoint> stop{};

  /// A node that does not reply within this time counts as hung.
  Duration hang_timeout = std::chrono::seconds(30);
};

/// Returns why this machine's kernel or sandbox cannot serve file segments, or "".
std::string whyNoIoUring();

/// Returns why the scenario cannot run with these options, as far as is known before a node starts,
/// or "".
std::string reasonToSkip(const harness::Scenario& scenario, const LiveOptions& options);

/// Works like `runSim`, but the result has no `trace_hash`, and has what the nodes printed in
/// `output`. The run is skipped if the machines lack something that it needs. This forks, so the
/// caller must have no other threads.
reports::RunResult runLive(const harness::Scenario& scenario, std::uint64_t seed,
                           const LiveOptions& live = {}, const harness::RunOptions& options = {});

/// The part that `runLive` and `runLockstep` share. For kLockstep, the caller must hold a session.
reports::RunResult runOnProcesses(harness::RunMode mode, const harness::Scenario& scenario,
                                  std::uint64_t seed, const LiveOptions& live,
                                  const harness::RunOptions& options);

}  // namespace moonquake::live
