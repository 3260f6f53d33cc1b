// The real signal handlers, through which a program's system calls, its rdtsc and its faults reach
// the scheduler.
#pragma once

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// Replaces this process's real handlers, and clears the calling thread's real mask.
void installTraps();

/// Makes a call for a program, and returns its result or a negated errno.
long handleCall(Call& call);

}  // namespace moonquake::lockstep
