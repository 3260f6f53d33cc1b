// Adapts a scenario to nodes that run third-party libraries, which the harness can observe only
// from outside.
#pragma once

#include <string>
#include <vector>

#include "harness/live/live_run.h"

namespace moonquake::live {

struct LibraryScenario {
  harness::Scenario scenario;               ///< It lacks whatever needs our engine's internals.
  std::vector<std::string> not_applicable;  ///< Each thing that was removed, with the reason.
  std::vector<std::string> not_judged;      ///< The keys of the expectations that were removed.
  std::string reason_to_skip;
};

LibraryScenario adaptToLibraries(const harness::Scenario& scenario, const LiveOptions& options);

/// Whether a fault on TCP streams needs the libraries' connections to pass through a TcpProxy.
/// `kernel_partitions` is whether the run's namespaces can do partitions, and therefore throttles.
bool needsTcpProxy(const harness::Scenario& scenario, bool kernel_partitions);

}  // namespace moonquake::live
