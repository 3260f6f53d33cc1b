// Turns the trapping of the calling thread's system calls, and of its rdtsc, on and off. A new
// thread or process does not inherit the first.
#pragma once

#include <sys/prctl.h>

#include "harness/lockstep/scheduler/raw_syscall.h"

namespace moonquake::lockstep {

/// Returns 0, or a negated errno.
inline long startTrapping() {
  raw(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
  return raw(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, kLockstepUntrappedBegin,
             asWord(kLockstepUntrappedEnd) - asWord(kLockstepUntrappedBegin), nullptr);
}

inline void stopTrapping() {
  raw(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
  raw(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
}

}  // namespace moonquake::lockstep
