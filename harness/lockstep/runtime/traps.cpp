#include "harness/lockstep/runtime/traps.h"

#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/runtime/call_patching.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/runtime/silent_spinners.h"

namespace moonquake::lockstep {
namespace {

/// The kernel's SYS_USER_DISPATCH and SA_RESTORER.
constexpr int kDispatchedCall = 2;
constexpr unsigned long kHasRestorer = 0x04000000;

constinit CallTable call_table;

// A sanitizer tests whether memory is readable by writing it to a new pipe, which it then closes.
// It does so on each miss in a cache of addresses, so those calls must leave no mark on the run.
bool isMemoryProbe(const Call& call) {
  File* file =
      call.number == SYS_write || call.number == SYS_close ? fileOf(call.args[0]) : nullptr;
  const Socket* pipe = kindOf<Socket>(file);
  if (pipe == nullptr || !pipe->isPipe() || file->fifo ||
      file->opened_at != machine().calls + machine().context_switches) {
    return false;
  }
  return call.number == SYS_close ||
         (outstandingBytes(*pipe) == 0 && std::cmp_less_equal(call.args[2], capacityOf(*pipe)));
}

long makeCall(Call& call) {
  const auto [handler, observed] = call_table.find(call.number);
  currentThread().call = &call;
  if (handler == nullptr) {
    Text what;
    what << "the system call " << nameOfCall(call.number);
    if (nameOfCall(call.number).empty()) what << call.number;
    return unsupported(what.view());
  }
  if (isMemoryProbe(call)) {
    ++currentThread().unobserved_depth;
    const long result = handler(call);
    --currentThread().unobserved_depth;
    return result;
  }
  if (observed == Observed::kYes ||
      (observed == Observed::kOnEmulatedFile && fileOf(call.args[0]) != nullptr)) {
    observeCall();
  }
  const long result = handler(call);
  releaseWatches(currentThread());
  if (call.observed) {
    record(nameOfCall(call.number), result);
    switchPoint(siteAfter(call));
  }
  return result;
}

void onSystemCall(int /*signal*/, siginfo_t* info, ucontext_t* context) {
  if (info->si_code != kDispatchedCall) return onSampleRequest(*context);
  auto& registers = context->uc_mcontext.gregs;
  Call call{registers[REG_RAX],
            {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10],
             registers[REG_R8], registers[REG_R9]},
            context};
  if (inProgram()) patchCall(call.number, registers[REG_RIP]);
  registers[REG_RAX] = handleCall(call);
}

/// The counter runs at 1 GHz, as the session's /proc/cpuinfo says.
bool emulateRdtsc(ucontext_t& context) {
  auto& registers = context.uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const std::uint8_t*>(registers[REG_RIP]);
  const bool with_cpu = code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9;
  if (!with_cpu && (code[0] != 0x0f || code[1] != 0x31)) return false;
  Nanos ticks = machine().now;
  if (inProgram()) withinRuntime([&] { ticks = readClock(CLOCK_MONOTONIC); });
  registers[REG_RAX] = ticks & UINT32_MAX;
  registers[REG_RDX] = ticks >> 32;
  if (with_cpu) registers[REG_RCX] = 0;
  registers[REG_RIP] += with_cpu ? 3 : 2;
  return true;
}

void onFault(int signal, siginfo_t* info, ucontext_t* context) {
  greg_t& instruction = context->uc_mcontext.gregs[REG_RIP];
  if (instruction == asWord(kLockstepCopyInstruction)) {
    instruction = asWord(kLockstepCopyFailed);
    return;
  }
  if (signal == SIGSEGV && info->si_code == SI_KERNEL && emulateRdtsc(*context)) return;
  // The scheduler itself faults if a program gives it a bad pointer to a structure.
  const bool in_program = inProgram();
  enterRuntime();
  deliverFault(*info, *context);
  if (in_program) leaveRuntime();
}

void onTrap(int signal, siginfo_t* info, ucontext_t* context) {
  if (info->si_code == TRAP_TRACE) return onSingleStep(*context);
  onFault(signal, info, context);
}

void onOutsideSignal(int signal, siginfo_t* info, ucontext_t* /*context*/) {
  if (info->si_code == SI_KERNEL) machine().signals_from_terminal |= signalBit(signal);
  *local_state.signals_from_outside |= signalBit(signal);
  machine().has_signals_from_outside = true;
}

void install(int signal, void (*handler)(int, siginfo_t*, ucontext_t*), unsigned long flags) {
  const SignalAction action{reinterpret_cast<void*>(handler),
                            flags | SA_SIGINFO | SA_NODEFER | SA_RESTART | kHasRestorer,
                            lockstepRestorerAddress()};
  raw(SYS_rt_sigaction, signal, &action, nullptr, sizeof(SignalSet));
}

}  // namespace

long handleCall(Call& call) {
  if (!inProgram()) {
    // The session has ended, or a sanitizer intercepts one of the scheduler's calls of libc.
    const auto& [a, b, c, d, e, f] = call.args;
    return lockstepSyscall(call.number, a, b, c, d, e, f);
  }
  enterRuntime();
  long result = 0;
  bool restarts = false;
  do {
    result = makeCall(call);
    if (machine().has_signals_from_outside.load(std::memory_order_relaxed)) onSignalsFromOutside();
    restarts = deliverSignals(call.context);
  } while (result == kRestartAfterSignal && restarts);
  leaveRuntime();
  return result == kRestartAfterSignal ? -EINTR : result;
}

void installTraps() {
  findLibc();
  for (const auto add :
       {addClockCalls, addPosixTimerCalls, addTracerCalls, addFutexCalls, addSignalCalls,
        addCloneCalls, addExecCalls, addProcessCalls, addMemoryCalls, addSystemVCalls, addHostCalls,
        addPathCalls, addDescriptorCalls, addReadWriteCalls, addEventFileCalls, addPollCalls,
        addSocketCalls, addSocketOptionCalls}) {
    add(call_table);
  }
  // A program's handler must not run out of turn, and an ignored SIGCHLD would discard statuses.
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal != SIGPIPE) install(signal, nullptr, 0);
  }
  install(SIGSYS, onSystemCall, 0);
  install(SIGTRAP, onTrap, 0);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) install(signal, onFault, SA_ONSTACK);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) install(signal, onOutsideSignal, 0);
  const SignalSet none = 0;
  raw(SYS_rt_sigprocmask, SIG_SETMASK, &none, nullptr, sizeof none);
}

}  // namespace moonquake::lockstep
