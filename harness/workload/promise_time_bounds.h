// The time bounds that the engine's promises refer to.
#pragma once

#include "harness/scenario/scenario.h"

#include <moonquake/types.h>

namespace moonquake::harness {

/// For `termination`: how long after its deadline a task may still read PENDING, not counting time
/// in which its node is frozen.
inline constexpr Duration kDeadlineGrace = std::chrono::milliseconds(100);

/// For `freshness`: a task whose handle had not seen its range may land in a registration that
/// replaced the intended one, if that one was unregistered no later than this after the task was
/// submitted.
inline constexpr Duration kReplacementTolerance = std::chrono::milliseconds(1);

/// For `recovery`: how long a path must work for the engine to find it and use it.
inline constexpr Duration kRecoveryTime = std::chrono::seconds(5);

/// Returns an upper bound on the time that a healthy network needs to carry everything that the
/// scenario's flows can have outstanding at once.
Duration queueingTime(const Scenario& scenario);

}  // namespace moonquake::harness
