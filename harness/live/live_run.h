// One live run of one scenario: a process for each node. docs/live.md describes it.
//
// The workload, the faults' schedules and the checkers are the simulator's, and run as they do
// there: in this process, on one thread. Only the engines are elsewhere.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/run/run.h"

namespace moonquake::live {

struct LiveOptions {
  /// Real RDMA devices, of which each node takes its first `nics`. None means the software device.
  std::vector<std::string> devices{};
  /// A network namespace for each node. Not with devices or launchers.
  bool netns = false;
  /// Without `netns`, a run with a library still has namespaces if it can. This keeps it on
  /// loopback, as it is kept where they are not allowed.
  bool libraries_on_loopback = false;
  /// The stand-in for CUDA holds the slots that should be on a GPU.
  bool soft_gpu = false;

  /// Shell commands that start an agent; the nodes take them in turn. With none, they are forked.
  std::vector<std::string> launchers{};
  std::string program{};  ///< The path of the `moonquake` command, wherever a launcher leads.
  std::string build{};    ///< What the agents must say that they are.

  /// A node that does not answer for so long has hung.
  Duration patience = std::chrono::seconds(30);
};

/// Why this machine's kernel, or its sandbox, serves no file segment; or "".
std::string whyNoIoUring();

/// Why the scenario cannot run so, as far as is known before a node starts, or "".
std::string reasonToSkip(const harness::Scenario& scenario, const LiveOptions& options);

/// As `runSim`, with no `trace_hash`, and with what the nodes printed in `output`. The run is
/// skipped if the machines lack something. It forks, so the caller must have no other threads.
reports::Run runLive(const harness::Scenario& scenario, std::uint64_t seed,
                     const LiveOptions& live = {}, const harness::RunOptions& options = {});

}  // namespace moonquake::live
