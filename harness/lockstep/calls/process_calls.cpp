// The calls that end, wait for and identify processes.
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/fault_stack.h"
#include "harness/lockstep/calls/futex_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/calls/tracer_calls.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

long exitProcess(int status) {
  Process& process = currentProcess();
  // A sanitizer's handler exits once it has printed its own thread's stack.
  if (status != 0 && currentThread().in_crash_handler) printStacksOf(process);
  record("exit_group", -(status & 255));
  if (&process != machine().root) {
    endProcess(process, {CLD_EXITED, process.id, status & 255});
    machine().dying_process = process.real_id;
    unpark(chooseNext());
  }
  return raw(SYS_exit_group, status);
}

bool holdsRobustMutex() {
  robust_list_head* head = nullptr;
  std::size_t size = 0;
  raw(SYS_get_robust_list, 0, &head, &size);
  return head != nullptr && head->list.next != &head->list;
}

// The kernel passes the turn, once it has finished with the thread's stack and robust futexes.
long exitThread(int status) {
  Thread& self = currentThread();
  if (self.process->threads.size() == 1) return exitProcess(status);
  record("exit", 0);
  if (self.tid_address != nullptr) {
    *self.tid_address = 0;
    wakeFutex(self.tid_address, /*shared=*/false, INT_MAX);
  }
  if (holdsRobustMutex()) wakeSharedFutexes();
  wakeSpinners(*self.process);
  unmapFaultStack(self);
  endThread(self);
  raw(SYS_set_tid_address, &chooseNext().parked);
  return raw(SYS_exit, status);
}

bool isSelected(const Process& child, idtype_t kind, int id) {
  if (child.parent != &currentProcess()) return false;
  if (kind == P_PGID) return child.group == (id != 0 ? id : child.parent->group);
  return kind == P_ALL || child.id == id;
}

/// The real process may take a moment longer to end, and its real parent a moment longer to hand it
/// over.
void collectStatus(Process& child, int options, siginfo_t& info) {
  const timespec pause{0, 100 * kMicrosecond};
  long result = 0;
  do {
    result = raw(SYS_waitid, P_PID, child.real_id, &info, WEXITED | __WALL | (options & WNOWAIT));
    if (result == -ECHILD) raw(SYS_nanosleep, &pause, nullptr);
  } while (result == -EINTR || (result == -ECHILD && raw(SYS_kill, child.real_id, 0) == 0));
  info.si_utime = info.si_stime = 0;
  if (info.si_code == CLD_DUMPED) info.si_code = CLD_KILLED;
  if ((options & WNOWAIT) == 0) machine().processes.erase(child.id);
}

long waitForChild(idtype_t kind, int id, siginfo_t* info, int options, rusage* usage) {
  if (kind != P_ALL && kind != P_PID && kind != P_PGID) return unsupported("waitid on a pidfd");
  if (usage != nullptr) *usage = {};
  siginfo_t unwanted;
  siginfo_t& found = info != nullptr ? *info : unwanted;
  found = {};
  for (;;) {
    bool has_child = false;
    for (const auto& [key, entry] : machine().processes) {
      Process* const child = entry;  // Reaping it removes the entry.
      if (!isSelected(*child, kind, id)) continue;
      has_child = true;
      if (child->exited && (options & WEXITED) != 0) {
        collectStatus(*child, options, found);
      } else if (SignalSender& change = child->unreported_change;
                 change.code != 0 && (options & (child->stopped ? WSTOPPED : WCONTINUED)) != 0) {
        found.si_code = change.code;
        found.si_status = change.status;
        if ((options & WNOWAIT) == 0) change = {};
      } else {
        continue;
      }
      found.si_signo = SIGCHLD;
      found.si_pid = child->id;
      return 0;
    }
    if (!has_child) return -ECHILD;
    if ((options & WNOHANG) != 0) {
      countPoll(Poll::kEmptyPoll);
      return 0;
    }
    if (block(WaitReason::kChild) == WaitResult::kInterrupted) return kRestartAfterSignal;
  }
}

long waitForPid(int id, int* status, int options, rusage* usage) {
  if (currentProcess().traces_parent) return waitForTracee(id, status, options);
  siginfo_t info;
  const idtype_t kind = id == -1 ? P_ALL : id > 0 ? P_PID : P_PGID;
  if (const long error = waitForChild(kind, id < 0 ? -id : id, &info, options | WEXITED, usage))
    return error;
  if (status != nullptr && info.si_pid != 0) {
    *status = info.si_code == CLD_EXITED      ? W_EXITCODE(info.si_status, 0)
              : info.si_code == CLD_STOPPED   ? W_STOPCODE(info.si_status)
              : info.si_code == CLD_CONTINUED ? __W_CONTINUED
                                              : info.si_status;
  }
  return info.si_pid;
}

long getProcessId() { return currentProcess().id; }
long getThreadId() { return currentThread().id; }
long getParentId() { return currentProcess().parent != nullptr ? currentProcess().parent->id : 1; }

Process* processOrSelf(int id) { return id == 0 ? &currentProcess() : findProcess(id); }

long getGroup(int id) {
  const Process* process = processOrSelf(id);
  return process != nullptr ? process->group : -ESRCH;
}

long getOwnGroup() { return getGroup(0); }

// The real group changes too, since a terminal sends its signals to that.
long setGroup(int id, int group) {
  Process* process = processOrSelf(id);
  if (process == nullptr) return -ESRCH;
  process->group = group != 0 ? group : process->id;
  if (const Process* leader = findProcess(process->group))
    raw(SYS_setpgid, process->real_id, leader->real_id);
  return 0;
}

long startSession() {
  const long result = passThrough();
  return result < 0 ? result : currentProcess().group = currentProcess().id;
}

long setTidAddress(int* address) {
  currentThread().tid_address = address;
  return currentThread().real_id;
}

long controlProcess(int option, unsigned long value) {
  Process& process = currentProcess();
  switch (option) {
    case PR_SET_PDEATHSIG:
      process.parent_death_signal = static_cast<int>(value);
      return 0;
    case PR_GET_PDEATHSIG:
      *reinterpret_cast<int*>(value) = process.parent_death_signal;
      return 0;
    case PR_SET_CHILD_SUBREAPER:
      process.subreaper = value != 0;
      return passThrough();
    case PR_SET_PTRACER:
      if (const Process* tracer = findProcess(static_cast<int>(value)))
        return raw(SYS_prctl, option, tracer->real_id);
      return passThrough();
    case PR_SET_SECCOMP:
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PR_SET_TSC:
      return unsupported((Text() << "prctl option " << option).view());
    default:
      return passThrough();
  }
}

/// For the calls whose first argument is a process or a thread, or 0 for the caller.
long passWithRealId(int id) {
  if (id != 0) {
    const Thread* thread = findThread(id);
    if (thread == nullptr) return -ESRCH;
    currentThread().call->args[0] = thread->real_id;
  }
  return passThrough();
}

}  // namespace

void addProcessCalls(CallTable& table) {
  table.add<exitThread>(SYS_exit, Observed::kYes);
  table.add<exitProcess>(SYS_exit_group, Observed::kYes);
  table.add<waitForChild>(SYS_waitid, Observed::kYes);
  table.add<waitForPid>(SYS_wait4, Observed::kYes);
  table.add<getProcessId>(SYS_getpid);
  table.add<getThreadId>(SYS_gettid);
  table.add<getParentId>(SYS_getppid);
  table.add<getGroup>({SYS_getpgid, SYS_getsid});
  table.add<getOwnGroup>(SYS_getpgrp);
  table.add<setGroup>(SYS_setpgid);
  table.add<startSession>(SYS_setsid);
  table.add<setTidAddress>(SYS_set_tid_address);
  table.add<controlProcess>(SYS_prctl);
  table.add<passWithRealId>({SYS_prlimit64, SYS_process_vm_readv, SYS_process_vm_writev});
}

}  // namespace moonquake::lockstep
