#include "harness/live/run_modes.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "harness/live/lockstep_run.h"

namespace moonquake::live {

using harness::RunMode;

RunMode defaultMode(const harness::Scenario& scenario, const LiveOptions& live) {
  const auto has_library = [](const harness::NodeSpec& node) { return !node.library.empty(); };
  if (scenario.modes == std::vector{RunMode::kLockstep}) return RunMode::kLockstep;
  if (std::ranges::none_of(scenario.nodes, has_library)) return RunMode::kSim;
  return liveOnlyOption(live).empty() ? RunMode::kLockstep : RunMode::kLive;
}

std::string reasonToSkip(RunMode mode, const harness::Scenario& scenario, const LiveOptions& live) {
  if (!includesMode(scenario.modes, mode))
    return fmt::format("the scenario's modes leave out {}", toString(mode));
  if (mode == RunMode::kSim) return harness::whyNotInSim(scenario);
  return mode == RunMode::kLive ? reasonToSkip(scenario, live) : whyNotInLockstep(scenario, live);
}

reports::RunResult runInMode(RunMode mode, const harness::Scenario& scenario, std::uint64_t seed,
                             const LiveOptions& live, const harness::RunOptions& options) {
  reports::RunResult run = mode == RunMode::kSim    ? runSim(scenario, seed, options)
                           : mode == RunMode::kLive ? runLive(scenario, seed, live, options)
                                                    : runLockstep(scenario, seed, live, options);
  run.mode = toString(mode);
  return run;
}

}  // namespace moonquake::live
