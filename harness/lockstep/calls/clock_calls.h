// Converts between the virtual clock and what programs read from each of Linux's clocks.
#pragma once

#include <ctime>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// It saturates at kNever.
Nanos toNanos(const timespec& time);
timespec toTimespec(Nanos time);
bool isValid(const timespec& time);

/// A null timeout never expires.
Nanos deadlineAfter(const timespec* timeout);
Nanos deadlineAfter(Nanos timeout);
/// Returns the virtual time at which `clock` shows `time`.
Nanos deadlineAt(clockid_t clock, const timespec& time);

/// It takes a little time, and counts as a poll.
Nanos readClock(clockid_t clock);
long clockGettime(clockid_t clock, timespec* time);
long getTimeOfDay(timeval* time);
long timeInSeconds(time_t* seconds);

}  // namespace moonquake::lockstep
