// The calls that start threads and processes. Each child is real, and waits for its turn before it
// runs any of the program's code.
#include <sched.h>

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/debugger_stop.h"
#include "harness/lockstep/calls/dispatch_control.h"
#include "harness/lockstep/calls/fault_stack.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

/// The scheduler does what these flags ask for, and not the kernel.
constexpr unsigned long kEmulatedFlags =
    CLONE_VFORK | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
constexpr unsigned long kNamespaceFlags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET |
                                          CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                                          CLONE_NEWCGROUP;

/// A sanitizer's tracer shares the descriptors too, but opens only real files.
constexpr unsigned long kTracerFlags = CLONE_VM | CLONE_FILES | CLONE_UNTRACED;

/// It lies on the child's new stack.
struct alignas(64) ChildStart {
  ucontext_t context;
  alignas(64) _libc_fpstate floating_point;
  Thread* thread;
  int* tid_to_set;
  bool has_own_memory;
};

void joinSchedule(Thread& thread, int* tid_to_set, bool has_own_memory) {
  if (has_own_memory) {
    local_state.process_id = thread.process->id;
    local_state.signals_from_outside = &thread.process->signals_from_outside;
    allowDebugger();
  }
  // If the session is killed before the parent has noted this id, the monitor would miss the child.
  std::atomic_ref(thread.process->real_id) = static_cast<int>(raw(SYS_getpid));
  if (machine().ended != 0) raw(SYS_exit_group, 1);
  startTrapping();
  awaitTurn(thread);
  if (tid_to_set != nullptr) *tid_to_set = thread.real_id;
}

void startOnNewStack(void* stack) {
  ChildStart& start = *static_cast<ChildStart*>(stack);
  joinSchedule(*start.thread, start.tid_to_set, start.has_own_memory);
  start.thread->in_runtime = false;
  lockstepResume(&start.context);
}

long cloneOnNewStack(unsigned long flags, std::byte* stack, void* tls, Thread& child,
                     int* tid_to_set) {
  const auto address = reinterpret_cast<std::uintptr_t>(stack) - sizeof(ChildStart) - 128;
  auto& start = *reinterpret_cast<ChildStart*>(address / alignof(ChildStart) * alignof(ChildStart));
  lockstepCopy(&start.context, currentThread().call->context,
               offsetof(ucontext_t, uc_sigmask) + sizeof(SignalSet));
  start.context.uc_stack = {.ss_flags = SS_DISABLE};
  if ((flags & CLONE_THREAD) != 0 && currentThread().fault_stack != nullptr)
    start.context.uc_stack = mapFaultStack(child);
  // The child inherits the rounding mode. With the rest cleared, Linux expects no extended state.
  start.floating_point = {};
  lockstepCopy(&start.floating_point, start.context.uc_mcontext.fpregs,
               offsetof(_libc_fpstate, _st));
  start.context.uc_mcontext.fpregs = &start.floating_point;
  start.context.uc_mcontext.gregs[REG_RSP] = asWord(stack);
  start.context.uc_mcontext.gregs[REG_RAX] = 0;
  start.thread = &child;
  start.tid_to_set = tid_to_set;
  start.has_own_memory = (flags & CLONE_VM) == 0;
  return lockstepClone(flags, &start, tls, startOnNewStack);
}

void discard(Thread& child) {
  Process& process = *child.process;
  if (&process == &currentProcess()) return endThread(child);
  process.parent = nullptr;
  endProcess(process, {});
}

// glibc keeps the real id of each thread, which gdb and robust mutexes need.
long cloneCall(unsigned long flags, std::byte* stack, int* parent_tid, int* child_tid, void* tls) {
  if ((flags & kNamespaceFlags) != 0) return -EPERM;
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  const bool is_tracer = !is_thread && (flags & kTracerFlags) == kTracerFlags;
  if ((is_thread || is_tracer) != ((flags & CLONE_FILES) != 0) ||
      (flags & (CLONE_PIDFD | CLONE_PARENT)) != 0)
    return unsupported((Text() << "clone with the flags " << static_cast<long>(flags)).view());

  Thread& self = currentThread();
  Thread& child = is_thread ? addThread(*self.process) : *addProcess().threads.front();
  if (!is_thread) child.process->exit_signal = static_cast<int>(flags & CSIGNAL);
  if (stack == nullptr) child.fault_stack = self.fault_stack;
  if (is_tracer) child.process->traces_parent = true;
  if ((flags & CLONE_CHILD_CLEARTID) != 0) child.tid_address = child_tid;
  int* const tid_to_set = (flags & CLONE_CHILD_SETTID) != 0 ? child_tid : nullptr;
  const unsigned long real_flags = flags & ~kEmulatedFlags;
  Call* const call = self.call;
  // Without a stack of its own, a child of vfork would overwrite the frames that its parent waits
  // in.
  const long real_id = stack != nullptr ? cloneOnNewStack(real_flags, stack, tls, child, tid_to_set)
                                        : raw(SYS_clone, real_flags & ~CLONE_VM, 0, 0, 0, tls);
  if (real_id == 0) {
    joinSchedule(child, tid_to_set, /*has_own_memory=*/true);
    child.call = call;
    return 0;
  }
  if (real_id < 0) {
    discard(child);
    return real_id;
  }

  child.real_id = static_cast<int>(real_id);
  if (!is_thread) child.process->real_id = child.real_id;
  if ((flags & CLONE_PARENT_SETTID) != 0) *parent_tid = child.real_id;
  noteProgress();
  const int id = child.id;
  if ((flags & CLONE_VFORK) != 0 && !is_thread) {
    child.process->vfork_parent = &self;
    block(WaitReason::kDescheduled);
  }
  return id;
}

long forkCall() { return cloneCall(SIGCHLD, nullptr, nullptr, nullptr, nullptr); }
long vforkCall() { return cloneCall(SIGCHLD | CLONE_VFORK, nullptr, nullptr, nullptr, nullptr); }

}  // namespace

void addCloneCalls(CallTable& table) {
  table.add<cloneCall>(SYS_clone, Observed::kYes);
  table.add<forkCall>(SYS_fork, Observed::kYes);
  table.add<vforkCall>(SYS_vfork, Observed::kYes);
  // glibc then uses clone.
  table.addConstant<-ENOSYS>({SYS_clone3});
}

}  // namespace moonquake::lockstep
