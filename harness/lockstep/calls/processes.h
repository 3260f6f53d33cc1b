// The lives of a session's processes and threads.
#pragma once

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

Process* findProcess(int id);
/// It also takes a real id, since glibc keeps those of its threads.
Thread* findThread(int id);

/// Visits the processes in the order of their ids. `visit` may end any of them, or wait.
template <typename Visit>
void forEachProcess(Visit visit) {
  auto& processes = machine().processes;
  for (auto next = processes.begin(); next != processes.end();) {
    const auto [id, process] = *next;
    visit(*process);
    next = processes.upper_bound(id);
  }
}

/// The new process has one runnable thread, and inherits from the current one, if there is one.
Process& addProcess();
/// Forgets a thread that will never run again.
void endThread(Thread& thread);
/// Does all that the kernel does when a process ends, except to end the real one.
void endProcess(Process& process, const SignalSender& how);
/// Lets the parent go on, if it has been waiting in vfork.
void releaseVforkParent(Process& process);
void notifyParent(Process& child, const SignalSender& change);

void killProcess(Process& process);
void killOtherProcesses();
/// Ends the current process.
[[noreturn]] void dieOfSignal(int signal);

}  // namespace moonquake::lockstep
