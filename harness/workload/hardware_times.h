// Upper bounds on the time that a scenario's `hardware` itself takes, which no engine can avoid.
// All are 0 on ideal hardware.
#pragma once

#include <moonquake/types.h>

#include <cstddef>

#include "harness/scenario/scenario.h"

namespace moonquake::harness {

/// This is the size that docs/internals/transports.md states.
inline constexpr std::size_t kBounceBufferBytes = 8 << 20;

/// The time for any node to open its NICs and register the slots that its peers use.
Duration hardwareStartTime(const Scenario& scenario);
/// The time for any node to finish a call in progress and to release all that it may hold.
Duration hardwareShutdownTime(const Scenario& scenario);
/// The time to stop and destroy one QP.
Duration qpStopTime(const Hardware& hardware);

}  // namespace moonquake::harness
