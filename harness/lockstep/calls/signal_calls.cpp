#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

constexpr SignalSet kUnblockable = signalBit(SIGKILL) | signalBit(SIGSTOP);

long setAction(int signal, const SignalAction* action, SignalAction* old) {
  if (signal < 1 || signal >= NSIG) return -EINVAL;
  if (action != nullptr && (kUnblockable & signalBit(signal)) != 0) return -EINVAL;
  SignalAction& stored = currentProcess().actions[signal];
  const SignalAction previous = action != nullptr ? std::exchange(stored, *action) : stored;
  if (action != nullptr) discardIfIgnored(currentProcess(), signal);
  if (old != nullptr) *old = previous;
  return 0;
}

long setMask(int how, const SignalSet* set, SignalSet* old) {
  SignalSet& blocked = currentThread().blocked_signals;
  const SignalSet previous = blocked;
  if (SignalSet given = 0; set != nullptr) {
    // Unwinders use this call to find out whether an address is readable.
    if (!lockstepCopy(&given, set, sizeof given)) return -EFAULT;
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    const SignalSet kept = how == SIG_SETMASK ? 0 : blocked & ~given;
    blocked = (kept | (how == SIG_UNBLOCK ? 0 : given)) & ~kUnblockable;
  }
  if (old != nullptr) *old = previous;
  return 0;
}

// Returning from the trap restores the alternate stack that its context names.
long setAlternateStack(const stack_t* stack, stack_t* old) {
  const long result = passThrough();
  if (result == 0 && old != nullptr && old->ss_sp == currentThread().fault_stack)
    *old = {nullptr, SS_DISABLE, 0};
  if (result == 0 && stack != nullptr)
    raw(SYS_sigaltstack, nullptr, &currentThread().call->context->uc_stack);
  return result;
}

long getPending(SignalSet* set) {
  *set = currentThread().pending.set | currentProcess().pending.set;
  return 0;
}

long suspendWithMask(const SignalSet* mask) {
  useTemporaryMask(mask);
  block(WaitReason::kSignal);
  return -EINTR;
}

long pauseCall() { return suspendWithMask(nullptr); }

long waitForSignal(const SignalSet* set, siginfo_t* info, const timespec* timeout) {
  Thread& self = currentThread();
  const Nanos deadline = deadlineAfter(timeout);
  siginfo_t taken;
  while (!takeSignal(*set, taken)) {
    if (hasSignalToTake(self)) return -EINTR;
    self.awaited_signals = *set;
    const WaitResult result = block(WaitReason::kSignal, deadline);
    self.awaited_signals = 0;
    if (result == WaitResult::kTimedOut) return -EAGAIN;
  }
  if (info != nullptr) *info = taken;
  return taken.si_signo;
}

long signalProcesses(int id, int signal) {
  if (signal < 0 || signal >= NSIG) return -EINVAL;
  const Process& sender = currentProcess();
  const auto is_target = [&](const Process& process) {
    if (id == -1) return &process != &sender && &process != machine().root;
    return id > 0 ? process.id == id : process.group == (id == 0 ? sender.group : -id);
  };
  long result = -ESRCH;
  forEachProcess([&](Process& target) {
    if (!is_target(target)) return;
    result = 0;
    if (signal != 0) sendSignal(target, nullptr, signal, {SI_USER, sender.id});
  });
  return result;
}

long sendToThread(int id, int signal, const SignalSender& sender) {
  Thread* thread = findThread(id);
  if (thread == nullptr) return -ESRCH;
  if (signal < 0 || signal >= NSIG) return -EINVAL;
  if (signal != 0) sendSignal(*thread->process, thread, signal, sender);
  return 0;
}

long signalThread(int id, int signal) {
  return sendToThread(id, signal, {SI_TKILL, currentProcess().id});
}

long signalThreadOf(int /*process*/, int id, int signal) { return signalThread(id, signal); }

SignalSender senderOf(const siginfo_t& info) {
  return {.code = info.si_code, .pid = info.si_pid, .value = asWord(info.si_ptr)};
}

long queueSignal(int id, int signal, const siginfo_t* info) {
  Process* process = findProcess(id);
  if (process == nullptr) return -ESRCH;
  if (signal < 0 || signal >= NSIG) return -EINVAL;
  if (signal != 0) sendSignal(*process, nullptr, signal, senderOf(*info));
  return 0;
}

long queueSignalForThread(int /*process*/, int id, int signal, const siginfo_t* info) {
  return sendToThread(id, signal, senderOf(*info));
}

}  // namespace

void addSignalCalls(CallTable& table) {
  table.add<setAction>(SYS_rt_sigaction);
  table.add<setMask>(SYS_rt_sigprocmask);
  table.add<setAlternateStack>(SYS_sigaltstack);
  table.add<getPending>(SYS_rt_sigpending);
  table.add<suspendWithMask>(SYS_rt_sigsuspend, Observed::kYes);
  table.add<pauseCall>(SYS_pause, Observed::kYes);
  table.add<waitForSignal>(SYS_rt_sigtimedwait, Observed::kYes);
  table.add<signalProcesses>(SYS_kill, Observed::kYes);
  table.add<queueSignal>(SYS_rt_sigqueueinfo, Observed::kYes);
  table.add<queueSignalForThread>(SYS_rt_tgsigqueueinfo, Observed::kYes);
  table.add<signalThread>(SYS_tkill, Observed::kYes);
  table.add<signalThreadOf>(SYS_tgkill, Observed::kYes);
}

}  // namespace moonquake::lockstep
