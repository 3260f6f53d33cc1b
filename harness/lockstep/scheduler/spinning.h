// Lets time jump while threads poll. A thread that polls many times and achieves nothing is passed
// over for a while, or until another thread of its process has achieved something.
#pragma once

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// How much a call suggests that its thread is only waiting. Busy threads read the clock too.
enum class Poll : std::uint16_t { kClockRead = 1, kEmptyPoll = 16, kShortSleep = 64, kLoop = 256 };

/// The current thread has polled and found nothing. It may be passed over before this returns.
void countPoll(Poll poll);
/// The current thread has moved bytes, woken a thread or the like.
void noteProgress();
/// Something has happened that the spinning threads of that process may be waiting for.
void wakeSpinners(Process& process);

/// The scheduler calls these around each wait.
void announceProgress(Thread& thread);
void onWaitEnded(Thread& thread, WaitReason reason, Nanos waited);

}  // namespace moonquake::lockstep
