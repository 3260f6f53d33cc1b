// Signals within a session. The kernel's own masks and handlers are the scheduler's, so a program's
// are kept here, and its handlers are called as a thread leaves the scheduler.
#pragma once

#include <csignal>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// `thread` may be null, and then any thread of the process takes the signal.
void sendSignal(Process& process, Thread* thread, int signal, const SignalSender& sender);
/// Removes the current thread's lowest pending signal that is in `wanted`. Returns false if none
/// is.
bool takeSignal(SignalSet wanted, siginfo_t& info);

/// Runs the current thread's handlers or default actions. Returns whether an interrupted call
/// starts again. `context` may be null.
bool deliverSignals(ucontext_t* context);
/// The same for a fault of the current instruction, which cannot be blocked or ignored.
void deliverFault(siginfo_t& info, ucontext_t& context);

/// Replaces the current thread's mask until the current call has ended. `mask` may be null.
void useTemporaryMask(const SignalSet* mask);
/// Returns to the earlier mask at once, for a call that no signal has interrupted.
void dropTemporaryMask();
/// The action of the signal has changed.
void discardIfIgnored(Process& process, int signal);

/// Has each thread of the process but the current one print its stack. They never run again.
void printStacksOf(Process& process);

}  // namespace moonquake::lockstep
