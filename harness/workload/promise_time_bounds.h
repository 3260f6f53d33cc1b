// The time bounds that the engine's promises refer to.
#pragma once

#include "harness/scenario/scenario.h"

#include <moonquake/types.h>

#include <cstddef>

namespace moonquake::harness {

/// For `termination`: how long after its deadline a task may still read PENDING, not counting time
/// in which its node is frozen.
inline constexpr Duration kDeadlineGrace = std::chrono::milliseconds(100);
/// The same with `long_delays`, where the thread that ends a task may hardly run for that long.
inline constexpr Duration kDelayedDeadlineGrace = std::chrono::seconds(1);

/// For `freshness`: a task whose handle had not seen its range may land in a registration that
/// replaced the intended one, if that one was unregistered no later than this after the task was
/// submitted.
inline constexpr Duration kReplacementTolerance = std::chrono::milliseconds(1);

/// For `recovery`: how long a path must work for the engine to find it and use it.
inline constexpr Duration kRecoveryTime = std::chrono::seconds(5);

/// For `recovery`: how many batches of a flow pair may fail in a row beside a path that works. An
/// engine learns about a path from its tasks, so a slow flow needs more than `kRecoveryTime`.
inline constexpr std::size_t kRecoveryBatches = 10;

/// Returns `kRecoveryTime`, or the longest time that the engines' profiles put in its place.
Duration recoveryTime(const Scenario& scenario);
/// For `termination`: how long a call of the node's library may block, and how long
/// `destroyTransferEngine` may.
Duration callTimeout(const Scenario& scenario, NodeIndex node);
Duration shutdownCallTimeout(const Scenario& scenario, NodeIndex node);

/// Returns an upper bound on the time that a healthy network needs to carry everything that the
/// scenario's flows can have outstanding at once.
Duration queueingTime(const Scenario& scenario);
/// Returns a deadline that any connected, healthy path meets. Unlike `queueingTime`, it allows for
/// settings that permit only one slice in each round trip.
Duration sufficientTimeout(const Scenario& scenario);

}  // namespace moonquake::harness
