// Runs a scenario in any of the three modes: in the simulator, live or in lockstep.
#pragma once

#include <cstdint>
#include <string>

#include "harness/live/live_run.h"

namespace moonquake::live {

/// Returns the mode to use if none is asked for. It is the simulator, unless a node has a
/// `library`. Then it is lockstep, or live if `live` has an option that only live runs have.
/// A scenario whose `modes` name only lockstep runs there.
harness::RunMode defaultMode(const harness::Scenario& scenario, const LiveOptions& live = {});

/// Returns why `runInMode` would skip the scenario, as far as is known before it starts, or "".
/// Any text after a semicolon advises on the options of `moonquake run`.
std::string reasonToSkip(harness::RunMode mode, const harness::Scenario& scenario,
                         const LiveOptions& live = {});

/// Calls `runSim`, `runLive` or `runLockstep`, and sets the result's `mode`.
reports::RunResult runInMode(harness::RunMode mode, const harness::Scenario& scenario,
                             std::uint64_t seed, const LiveOptions& live = {},
                             const harness::RunOptions& options = {});

}  // namespace moonquake::live
