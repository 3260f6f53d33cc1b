// Which transport a task tries next.
#pragma once

#include "engine/api/config/settings.h"
#include "engine/core/task.h"

namespace moonquake {

/// Whether another attempt, or another transport, may do better.
bool isTransportsFault(FailureReason reason);

/// The most preferred that claims both buffers, or UNSPEC.
TransportType firstTransport(const Settings& settings, const Task& task);

/// For a faulted task: the next in order, or UNSPEC if the failure is final.
///
/// A transport that has failed the task gets it again only if the one that has it now cannot reach
/// the peer. One that gave it up for want of a path can always have it back.
TransportType nextTransport(const Settings& settings, const Task& task);

/// Where the task could go, now or later, if its present transport has no path.
TransportMask fallbacksOf(const Settings& settings, const Task& task);

}  // namespace moonquake
