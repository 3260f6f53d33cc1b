// The failover rules, which choose the transport for each attempt of a task.
#pragma once

#include "engine/api/config/settings.h"
#include "engine/core/task_run.h"

namespace moonquake {

/// Returns whether the reason is one that another attempt, or another transport, may avoid.
bool isTransportError(FailureReason reason);

/// Returns the hinted transport if it claims both buffers, or else the most preferred one that
/// does, or UNSPEC.
TransportType firstTransport(const EngineSettings& settings, const TaskRun& run);

/// Returns the transport to try after an attempt that did not complete, or UNSPEC if there is none
/// now.
///
/// A transport that has already failed the task is tried again only if the current one cannot reach
/// the peer. A transport that only lacked a path can always be tried again.
TransportType nextTransport(const EngineSettings& settings, const TaskRun& run);

/// Returns whether going on to `next` is the engine's own move for speed, or undoes one. That is no
/// failover of a failed attempt, so it does not depend on who polls.
bool isMoveForSpeed(const TaskRun& run, TransportType next);

/// Returns the transports to which the task could fail over, now or later, if its current transport
/// has no path.
TransportMask fallbacksOf(const EngineSettings& settings, const TaskRun& run);

/// Writes into the task's route where its next attempt may move.
void setAlternatives(const EngineSettings& settings, TaskRun& run);

/// Returns whether the run's transport keeps missing the deadline of such tasks. `passBy` must then
/// be given one task at a time, since it sends single ones as trials.
bool needsChoiceForEachTask(const TaskRun& run);

/// Hands the task over before its transport has seen it, and returns true, if that one is down or
/// keeps missing such deadlines and there is another. Call `setAlternatives` first.
bool passBy(const EngineSettings& settings, TaskRun& run);

/// Tells the peer's MissedDeadlines how the task fared, if any transport was given it.
void recordOutcome(const TaskRun& run, bool missed_deadline);

}  // namespace moonquake
