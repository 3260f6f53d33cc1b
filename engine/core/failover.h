// The failover rules, which choose the transport for each attempt of a task.
#pragma once

#include "engine/api/config/settings.h"
#include "engine/core/task.h"

namespace moonquake {

/// Returns whether the reason is one that another attempt, or another transport, may avoid.
bool isTransportError(FailureReason reason);

/// Returns the hinted transport if it claims both buffers, or else the most preferred one that
/// does, or UNSPEC.
TransportType firstTransport(const EngineSettings& settings, const Task& task);

/// Returns the transport to try after a failed attempt, or UNSPEC if the failure is final.
///
/// A transport that has already failed the task is tried again only if the current one cannot reach
/// the peer. A transport that only lacked a path can always be tried again.
TransportType nextTransport(const EngineSettings& settings, const Task& task);

/// Returns the transports to which the task could fail over, now or later, if its current transport
/// has no path.
TransportMask fallbacksOf(const EngineSettings& settings, const Task& task);

}  // namespace moonquake
