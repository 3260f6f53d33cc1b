#include "harness/cli/run_preparation.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

#include "harness/live/library/bundled_copies.h"
#include "harness/live/library_load_check.h"
#include "harness/run/scale_to_limits.h"

namespace moonquake::cli {
namespace {

using harness::RunMode;
using harness::Scenario;

/// Returns how long a run may have to wait for the limits that its engines' profiles state.
Duration timeForLimits(Scenario scenario) {
  const Duration written = scenario.duration;
  harness::scaleToLimits(scenario);
  Duration at_end{};
  for (const harness::NodeSpec& node : scenario.nodes) {
    const auto& [start_up, deadline, recovery, call, shutdown] = node.capabilities.limits;
    Duration sum{};
    for (const auto& limit : {start_up, deadline, recovery, call, shutdown})
      sum += limit.value_or(Duration(0));
    at_end = std::max(at_end, sum);
  }
  return scenario.duration - written + at_end;
}

/// Does not return if the command must start again, since nodes are forked from this process.
void useLibrariesOwnCopies(std::span<const Scenario> scenarios) {
  std::set<std::string> libraries;
  for (const Scenario& scenario : scenarios) {
    for (const harness::NodeSpec& node : scenario.nodes) {
      if (!node.library.empty()) libraries.insert(node.library);
    }
  }
  const std::string preload = live::preloadForBundledCopies(libraries);
  if (preload.empty()) return;
  for (const Scenario& scenario : scenarios) {
    // A generated scenario has no file.
    std::error_code ignored;
    if (!std::filesystem::is_other(scenario.file, ignored)) continue;
    throw UsageError(fmt::format(
        "a library has its own libibverbs, libnl or libstdc++, and {} cannot be read twice; run "
        "this command with LD_PRELOAD={}",
        scenario.file, preload));
  }
  live::restartWithPreload(preload);
}

}  // namespace

void prepareRuns(std::span<const Scenario> scenarios, RunSettings& settings) {
  const auto is_simulated = [&](const Scenario& scenario) {
    return settings.modeOf(scenario) == RunMode::kSim;
  };
  settings.isolation.reuse_children = std::ranges::all_of(scenarios, is_simulated);
  if (settings.isolation.reuse_children) return;
  settings.isolation.wait_for_orphans = true;

  useLibrariesOwnCopies(scenarios);
  if (std::string why = live::whyLibrariesDoNotLoad(scenarios); !why.empty()) throw UsageError(why);

  // A hung node is detected without this timeout, so it can be generous. In lockstep, waiting costs
  // next to nothing.
  if (settings.has_time_limit) return;
  Duration longest{};
  for (const Scenario& scenario : scenarios) {
    const bool waits = settings.modeOf(scenario) == RunMode::kLive;
    longest = std::max(longest, 20 * scenario.duration + (waits ? 4 : 1) * timeForLimits(scenario));
  }
  settings.isolation.time_limit += longest;
}

}  // namespace moonquake::cli
