// What a command does once, before its runs, for the modes that they will have.
#pragma once

#include <span>

#include "harness/cli/run_options.h"

namespace moonquake::cli {

/// Checks that the scenarios' libraries load, and fits `settings.isolation` to their modes. It
/// throws UsageError. Call it before anything is printed, since it starts the command again if a
/// library needs its own copies of others preloaded.
void prepareRuns(std::span<const harness::Scenario> scenarios, RunSettings& settings);

}  // namespace moonquake::cli
