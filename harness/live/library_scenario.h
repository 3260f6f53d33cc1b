// What becomes of a scenario whose nodes run libraries, which can be reached only from outside.
#pragma once

#include <string>
#include <vector>

#include "harness/live/live_run.h"

namespace moonquake::live {

struct Fit {
  harness::Scenario scenario;               ///< Without what needs our engine's insides.
  std::vector<std::string> not_applicable;  ///< Each thing that was left out, and why.
  std::vector<std::string> not_judged;      ///< The keys of the expectations among those.
  std::string reason_to_skip;
};

Fit fitToLibraries(const harness::Scenario& scenario, const LiveOptions& options);

/// Whether a fault on streams needs the libraries' connections to pass through a relay.
/// `kernel_cuts` is whether the run's namespaces can do partitions, and so throttles.
bool needsRelay(const harness::Scenario& scenario, bool kernel_cuts);

}  // namespace moonquake::live
