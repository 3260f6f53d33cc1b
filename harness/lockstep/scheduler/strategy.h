// Decides which thread runs, from the seed. It follows PCT (Burckhardt and others, ASPLOS 2010):
// the runnable thread with the highest random priority runs until it waits, but at a few random
// switch points the running thread drops to the lowest. docs/internals/lockstep.md gives the
// chances.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

StrategyParameters drawStrategy(std::uint64_t seed, bool long_delays);

void drawPriority(Thread& thread);
/// The thread has the lowest priority until it next blocks.
void demote(Thread& thread);

/// It may demote the thread. Returns for how long the thread must not run at all, which is mostly
/// 0.
Nanos considerPreemption(Thread& thread, std::uintptr_t site);

/// Returns nothing if the thread goes on with its memory access. Otherwise it returns for how long
/// the thread must not run, which is 0 if it must only let the others go first.
std::optional<Nanos> considerAccess(Thread& thread, std::uintptr_t site, Exposure exposure);

/// The current thread is about to wait for a mutex that `owner` holds.
void onLockContended(Thread& owner);

bool anyThreadStarves();
/// Returns the end of `runnable` if each of those threads is stopped.
SharedVector<Thread*>::iterator pickRunnable();

}  // namespace moonquake::lockstep
