// timer_create and the calls on its timers.
#pragma once

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

void onPosixTimerExpired(PosixTimer& timer);
void deletePosixTimers(Process& process);

}  // namespace moonquake::lockstep
