// A live run whose threads take turns, in virtual time. See docs/internals/lockstep.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "harness/live/live_run.h"

namespace moonquake::live {

/// Returns the name of an option in `live` that lockstep cannot have, such as "--netns", or "".
std::string_view liveOnlyOption(const LiveOptions& live);

/// Returns why `runLockstep` would skip the scenario, as far as is known before it starts, or "".
std::string whyNotInLockstep(const harness::Scenario& scenario, const LiveOptions& live);

/// Works like `runLive`, but the seed decides the whole run, so the result has a `trace_hash`.
reports::RunResult runLockstep(const harness::Scenario& scenario, std::uint64_t seed,
                               const LiveOptions& live = {},
                               const harness::RunOptions& options = {});

}  // namespace moonquake::live
