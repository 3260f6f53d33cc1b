// Passes the turn between threads, and keeps the virtual clock. Only the current thread calls
// these.
#pragma once

#include <cstdint>
#include <string_view>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

void arm(Timer& timer, Nanos deadline);
void cancel(Timer& timer);
/// Each of the emulated calls that own a kind of timer handles it, so calls/ defines this.
void onTimerExpired(Timer& timer);
/// The same goes for signals that were sent from outside the session, and for a deadlock.
void onSignalsFromOutside();
void onDeadlock();

/// Advances the clock by the time that the current thread has used.
void spend(Nanos time);

/// Lets another thread run, if the strategy preempts the current one.
/// `site` is an address that stands for this place in the program.
void switchPoint(std::uintptr_t site);
/// Lets every other runnable thread go first.
void yieldTurn();

/// Returns when `wake` is called or the deadline passes. A thread with a signal to take returns
/// kInterrupted at once.
WaitResult block(WaitReason reason, Nanos deadline = kNever);
/// It does nothing to a thread that is not blocked.
void wake(Thread& thread, WaitResult result = WaitResult::kWoken);
bool hasSignalToTake(const Thread& thread);

/// The new thread is runnable, and its random streams derive from the current thread's.
Thread& addThread(Process& process);
void seedThread(Thread& thread, std::uint64_t seed);
/// Takes the thread off every queue. If it is the current one, `chooseNext` must follow.
void removeThread(Thread& thread);
/// Makes another thread the current one, for a caller that has ended, and returns it still parked.
Thread& chooseNext();
void unpark(Thread& thread);
void awaitTurn(Thread& thread);
/// Waits in real time until the kernel has released the process's file locks and robust mutexes.
void awaitDeath(int real_id);

/// Adds the current thread's call to the hash, and to the trace.
void record(std::string_view call, long result);
/// Notes what the program did that the scheduler does not control, and returns -ENOSYS.
long unsupported(std::string_view what);

}  // namespace moonquake::lockstep
