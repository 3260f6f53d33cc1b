#include "harness/lockstep/calls/processes.h"

#include <sys/wait.h>

#include <algorithm>

#include "harness/lockstep/calls/futex_calls.h"
#include "harness/lockstep/calls/posix_timer_calls.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

void reparentChildren(Process& parent) {
  Process* reaper = parent.parent;
  while (reaper != nullptr && !reaper->subreaper) reaper = reaper->parent;
  SharedVector<Process*> children;
  for (const auto& [id, process] : machine().processes) {
    if (process->parent == &parent) children.push_back(process);
  }
  for (Process* child : children) child->parent = reaper;
  for (Process* child : children) {
    if (child->exited) {
      notifyParent(*child, {CLD_EXITED, child->id});
    } else if (child->parent_death_signal != 0) {
      sendSignal(*child, nullptr, child->parent_death_signal, {SI_USER, parent.id});
    }
  }
}

}  // namespace

Process* findProcess(int id) {
  const auto found = machine().processes.find(id);
  return found != machine().processes.end() ? found->second : nullptr;
}

Thread* findThread(int id) {
  for (const auto& [process_id, process] : machine().processes) {
    for (Thread* thread : process->threads) {
      if (thread->id == id || thread->real_id == id) return thread;
    }
  }
  return nullptr;
}

Process& addProcess() {
  Machine& m = machine();
  Process& process = *makeShared<Process>();
  process.id = process.group = m.next_id++;
  m.processes[process.id] = &process;
  if (m.current != nullptr) {
    Process& parent = currentProcess();
    process.parent = &parent;
    process.group = parent.group;
    process.host = parent.host;
    process.name = parent.name;
    process.actions = parent.actions;
    process.refuses_brk = parent.refuses_brk;
    process.generation = parent.generation + 1;
    process.files = parent.files;
    for (File* file : process.files) {
      if (file != nullptr) ++file->references;
    }
  }
  addThread(process);
  return process;
}

// The Thread is not freed, since the real thread may yet read its `parked`.
void endThread(Thread& thread) {
  removeThread(thread);
  releaseWatches(thread);
}

void endProcess(Process& process, const SignalSender& how) {
  process.exited = true;
  process.stopped = false;
  process.unreported_change = {};
  while (!process.threads.empty()) endThread(*process.threads.back());
  for (std::size_t fd = 0; fd < process.files.size(); ++fd) setFile(process, fd, nullptr);
  cancel(process.alarm);
  deletePosixTimers(process);
  process.sites = {};
  process.access_sites = {};
  process.shadow_memory = {};
  process.mappings = {};
  releaseVforkParent(process);
  wakeSharedFutexes();
  reparentChildren(process);
  notifyParent(process, how);
}

void releaseVforkParent(Process& process) {
  Thread* parent = std::exchange(process.vfork_parent, nullptr);
  if (parent != nullptr && !parent->process->exited) wake(*parent);
}

void notifyParent(Process& child, const SignalSender& change) {
  Process* parent = child.parent;
  const bool discards_status =
      parent == nullptr || parent->actions[SIGCHLD].handler == reinterpret_cast<void*>(SIG_IGN) ||
      (parent->actions[SIGCHLD].flags & SA_NOCLDWAIT) != 0;
  if (child.exited && discards_status) machine().processes.erase(child.id);
  if (parent == nullptr) return;
  for (Thread* thread : parent->threads) {
    if (thread->waiting == WaitReason::kChild) wake(*thread);
  }
  wakeSpinners(*parent);
  const bool wanted = child.exited || (parent->actions[SIGCHLD].flags & SA_NOCLDSTOP) == 0;
  if (wanted && child.exit_signal != 0) sendSignal(*parent, nullptr, child.exit_signal, change);
}

void killProcess(Process& process) {
  if (process.id == local_state.process_id && &process == &currentProcess()) dieOfSignal(SIGKILL);
  raw(SYS_kill, process.real_id, SIGKILL);
  awaitDeath(process.real_id);
  endProcess(process, {CLD_KILLED, process.id, SIGKILL});
}

void killOtherProcesses() {
  forEachProcess([](Process& process) {
    if (!process.exited && &process != &currentProcess()) killProcess(process);
  });
}

void dieOfSignal(int signal) {
  Process& process = currentProcess();
  record("killed", -signal);
  // When the first process ends, the monitor kills the others.
  if (&process != machine().root) {
    endProcess(process, {CLD_KILLED, process.id, signal});
    machine().dying_process = process.real_id;
    unpark(chooseNext());
  }
  const SignalAction default_action;
  raw(SYS_rt_sigaction, signal, &default_action, nullptr, sizeof(SignalSet));
  for (;;) raw(SYS_tkill, raw(SYS_gettid), signal);
}

}  // namespace moonquake::lockstep
