// The times that the engine's promises speak of.
#pragma once

#include "harness/scenario/scenario.h"

#include <moonquake/types.h>

namespace moonquake::harness {

/// `termination`: how long after its deadline a task may still read PENDING, not counting time in
/// which its node is frozen.
inline constexpr Duration kGrace = std::chrono::milliseconds(100);

/// `freshness`: a task whose handle had not seen its range may land in a registration that replaced
/// the one it meant, if that was withdrawn no later than this after the task was submitted.
inline constexpr Duration kReplacementTolerance = std::chrono::milliseconds(1);

/// `recovery`: how long a path must work for the engine to find it and use it.
inline constexpr Duration kRecoveryTime = std::chrono::seconds(5);

/// More than a sound network needs for all that the scenario's flows can have outstanding at once.
Duration queueingTime(const Scenario& scenario);

}  // namespace moonquake::harness
