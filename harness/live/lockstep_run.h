// A live run whose threads take turns, in virtual time. See docs/internals/lockstep.md.
#pragma once

#include <cstdint>

#include "harness/live/live_run.h"

namespace moonquake::live {

/// Works like `runLive`, but the seed decides the whole run, so the result has a `trace_hash`.
reports::RunResult runLockstep(const harness::Scenario& scenario, std::uint64_t seed,
                               const LiveOptions& live = {},
                               const harness::RunOptions& options = {});

}  // namespace moonquake::live
