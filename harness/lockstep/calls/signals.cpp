#include "harness/lockstep/calls/signals.h"

#include <algorithm>
#include <bit>

#include "harness/lockstep/calls/debugger_stop.h"
#include "harness/lockstep/calls/posix_timer_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/files/event_files.h"
#include "harness/lockstep/files/tcp.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

constexpr SignalSet kIgnoredByDefault =
    signalBit(SIGCHLD) | signalBit(SIGURG) | signalBit(SIGWINCH) | signalBit(SIGCONT);
constexpr SignalSet kStopSignals =
    signalBit(SIGSTOP) | signalBit(SIGTSTP) | signalBit(SIGTTIN) | signalBit(SIGTTOU);
constexpr SignalSet kCrashSignals = signalBit(SIGSEGV) | signalBit(SIGBUS) | signalBit(SIGILL) |
                                    signalBit(SIGFPE) | signalBit(SIGABRT);
/// A thread that needs longer to print its stack is waiting for a lock that a suspended one holds.
constexpr Nanos kStackTimeout = 100 * kMillisecond;

bool isIn(SignalSet set, int signal) { return (set & signalBit(signal)) != 0; }

bool ignores(const Process& process, int signal) {
  const void* handler = process.actions[signal].handler;
  return handler == reinterpret_cast<void*>(SIG_IGN) ||
         (handler == nullptr && isIn(kIgnoredByDefault, signal));
}

void interrupt(Thread& thread) {
  if (thread.waiting != WaitReason::kDescheduled) wake(thread, WaitResult::kInterrupted);
}

void stopProcess(Process& process, int signal) {
  if (std::exchange(process.stopped, true)) return;
  process.unreported_change = {CLD_STOPPED, process.id, signal};
  notifyParent(process, process.unreported_change);
}

void continueProcess(Process& process) {
  if (!std::exchange(process.stopped, false)) return;
  process.unreported_change = {CLD_CONTINUED, process.id, SIGCONT};
  notifyParent(process, process.unreported_change);
}

/// Runs the program's code, from inside the scheduler's.
template <typename Function>
void runProgramCode(Thread& self, Function function) {
  Call* const call = self.call;
  self.in_runtime = false;
  function();
  self.in_runtime = true;
  self.call = call;
}

void printOwnStack(Thread& self) {
  if (local_state.print_stack != nullptr) runProgramCode(self, local_state.print_stack);
}

void answerStackRequest(Thread& self) {
  Thread& requester = *std::exchange(self.stack_requester, nullptr);
  printOwnStack(self);
  self.suspended = true;
  if (requester.waiting == WaitReason::kDescheduled) wake(requester);
  yieldTurn();
}

void takeDefaultAction(int signal) {
  Process& process = currentProcess();
  if (isIn(kStopSignals, signal)) {
    stopProcess(process, signal);
    return yieldTurn();
  }
  if (isIn(kCrashSignals, signal)) {
    stopAtFailure("a crash");
    for (Thread* thread : process.threads) thread->suspended = thread != &currentThread();
    if (!std::exchange(process.handled_crash, true)) printOwnStack(currentThread());
    printStacksOf(process);
  }
  dieOfSignal(signal);
}

bool runHandler(siginfo_t& info, ucontext_t* context) {
  Thread& self = currentThread();
  const int signal = info.si_signo;
  const SignalAction action = self.process->actions[signal];
  if ((action.flags & SA_RESETHAND) != 0) self.process->actions[signal].handler = nullptr;
  if (isIn(kCrashSignals, signal)) stopAtFailure("a crash");
  self.process->handled_crash |= isIn(kCrashSignals, signal);

  const SignalSet restored = std::exchange(self.saved_mask, {}).value_or(self.blocked_signals);
  self.blocked_signals |= action.mask | ((action.flags & SA_NODEFER) != 0 ? 0 : signalBit(signal));
  ucontext_t blank{};
  record("signal", -signal);
  const bool was_in_crash_handler =
      std::exchange(self.in_crash_handler, isIn(kCrashSignals, signal));
  runProgramCode(self, [&] {
    reinterpret_cast<void (*)(int, siginfo_t*, void*)>(action.handler)(
        signal, &info, context != nullptr ? context : &blank);
  });
  self.in_crash_handler = was_in_crash_handler;
  self.blocked_signals = restored;
  return (action.flags & SA_RESTART) != 0;
}

/// It runs on the first process's main thread, which a deadlock or the time limit has interrupted.
void reportHang() {
  Machine& m = machine();
  (Text() << (m.deadlocked ? "deadlock: no thread can ever run again\n"
                           : "hang: the limit on virtual time has come\n"))
      .writeTo(STDERR_FILENO);
  // A process that went on could see another die, and hide where it was.
  for (const auto& [id, process] : m.processes) {
    for (Thread* thread : process->threads) thread->suspended = process != m.root;
  }
  forEachProcess([&m](Process& process) {
    if (!process.exited && &process != m.root) printStacksOf(process);
  });
  killOtherProcesses();
}

void requestHangReport() {
  Machine& m = machine();
  cancel(m.time_limit);
  Thread& reporter = *m.root->threads.front();
  reporter.stack_requester = &reporter;
  wake(reporter, WaitResult::kInterrupted);
}

}  // namespace

void sendSignal(Process& process, Thread* thread, int signal, const SignalSender& sender) {
  if (process.exited) return;
  if (signal == SIGKILL) return killProcess(process);
  if (signal == SIGSTOP) return stopProcess(process, signal);
  if (signal == SIGCONT) continueProcess(process);

  const auto takes = [&](const Thread* candidate) {
    return (thread == nullptr || candidate == thread) &&
           isIn(~candidate->blocked_signals | candidate->awaited_signals, signal);
  };
  const auto taker = std::ranges::find_if(process.threads, takes);
  const bool taken = taker != process.threads.end();
  if (taken && !isIn((*taker)->blocked_signals, signal)) {
    if (ignores(process, signal)) return;
    // If another thread ran the handler first, this one's wait would not end as the program
    // expects.
    thread = *taker;
  }
  PendingSignals& pending = thread != nullptr ? thread->pending : process.pending;
  pending.set |= signalBit(signal);
  pending.senders[signal] = sender;
  if (taken) interrupt(**taker);
  notifySignalFds(process);
}

bool takeSignal(SignalSet wanted, siginfo_t& info) {
  for (PendingSignals* pending : {&currentThread().pending, &currentProcess().pending}) {
    if ((pending->set & wanted) == 0) continue;
    const int signal = std::countr_zero(pending->set & wanted) + 1;
    pending->set &= ~signalBit(signal);
    const SignalSender& sender = pending->senders[signal];
    info = {};
    info.si_signo = signal;
    info.si_code = sender.code;
    info.si_pid = sender.pid;
    info.si_uid = raw(SYS_getuid);
    info.si_status = sender.status;
    if (sender.value != 0) info.si_ptr = reinterpret_cast<void*>(sender.value);
    return true;
  }
  return false;
}

bool deliverSignals(ucontext_t* context) {
  bool restarts = true;
  // A handler may fork, after which this is another Thread.
  while (hasSignalToTake(currentThread()) && currentThread().unobserved_depth == 0) {
    Thread& self = currentThread();
    siginfo_t info;
    if (self.stack_requester == &self) {
      self.stack_requester = nullptr;
      reportHang();
    } else if (self.stack_requester != nullptr) {
      answerStackRequest(self);
    } else if (!takeSignal(~self.blocked_signals, info) || ignores(*self.process, info.si_signo)) {
      continue;
    } else if (self.process->actions[info.si_signo].handler == nullptr) {
      takeDefaultAction(info.si_signo);
    } else {
      restarts &= runHandler(info, context);
    }
  }
  dropTemporaryMask();
  return restarts;
}

void deliverFault(siginfo_t& info, ucontext_t& context) {
  const Thread& self = currentThread();
  const int signal = info.si_signo;
  if (isIn(self.blocked_signals, signal) || ignores(*self.process, signal) ||
      self.process->actions[signal].handler == nullptr) {
    return takeDefaultAction(signal);
  }
  runHandler(info, &context);
}

void useTemporaryMask(const SignalSet* mask) {
  Thread& self = currentThread();
  if (mask != nullptr) self.saved_mask = std::exchange(self.blocked_signals, *mask);
}

void dropTemporaryMask() {
  Thread& self = currentThread();
  if (self.saved_mask) self.blocked_signals = *std::exchange(self.saved_mask, {});
}

void discardIfIgnored(Process& process, int signal) {
  if (!ignores(process, signal)) return;
  process.pending.set &= ~signalBit(signal);
  for (Thread* thread : process.threads) thread->pending.set &= ~signalBit(signal);
}

void printStacksOf(Process& process) {
  Thread& self = currentThread();
  stopAtFailure("a hang");
  process.stopped = false;
  for (Thread* thread : process.threads) thread->suspended = thread != &self;
  for (std::size_t i = 0; i < process.threads.size(); ++i) {
    Thread& thread = *process.threads[i];
    if (&thread == &self) continue;
    thread.suspended = false;
    thread.stack_requester = &self;
    wake(thread, WaitResult::kInterrupted);
    block(WaitReason::kDescheduled, machine().now + kStackTimeout);
    if (process.exited) return;
    thread.suspended = true;
  }
}

void onDeadlock() {
  Machine& m = machine();
  if (std::exchange(m.deadlocked, true) || m.root->threads.empty())
    fatal("deadlock: the first process waits for ever");
  requestHangReport();
}

void onSignalsFromOutside() {
  machine().has_signals_from_outside = false;
  unsupported("a signal from outside");
  machine().preempts_anywhere = true;
  for (const auto& [id, process] : machine().processes) {
    for (SignalSet set = process->signals_from_outside.exchange(0); set != 0; set &= set - 1) {
      const int signal = std::countr_zero(set) + 1;
      const bool from_terminal = isIn(machine().signals_from_terminal, signal);
      sendSignal(*process, nullptr, signal, {from_terminal ? SI_KERNEL : SI_USER});
    }
  }
}

void onTimerExpired(Timer& timer) {
  if (timer.kind == Timer::Kind::kTimerFd)
    return onTimerFdExpired(*static_cast<File*>(timer.owner));
  if (timer.kind == Timer::Kind::kTcp) return onTcpTimer(*static_cast<File*>(timer.owner));
  if (timer.kind == Timer::Kind::kPosix)
    return onPosixTimerExpired(*static_cast<PosixTimer*>(timer.owner));
  if (timer.kind == Timer::Kind::kTimeLimit) {
    machine().timed_out = true;
    return requestHangReport();
  }
  Process& process = *static_cast<Process*>(timer.owner);
  if (process.alarm_interval > 0) arm(timer, machine().now + process.alarm_interval);
  sendSignal(process, nullptr, SIGALRM, {SI_KERNEL});
}

}  // namespace moonquake::lockstep
