// The alternate signal stack that each thread of an executed program gets, so that an overflow of
// its own stack can be reported. The program does not see it, and may replace it.
#pragma once

#include <sys/mman.h>

#include <csignal>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// The program's handlers of faults run on it too.
inline constexpr std::size_t kFaultStackBytes = 1 << 20;

/// Returns the argument for sigaltstack.
inline stack_t mapFaultStack(Thread& thread) {
  const long address = raw(SYS_mmap, nullptr, kFaultStackBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  thread.fault_stack = address > 0 ? reinterpret_cast<void*>(address) : nullptr;
  return {thread.fault_stack, address > 0 ? 0 : SS_DISABLE, kFaultStackBytes};
}

/// For the calling thread, as it exits. The stack stays if the thread is running on it.
inline void unmapFaultStack(const Thread& self) {
  const stack_t none{nullptr, SS_DISABLE, 0};
  if (self.fault_stack != nullptr && raw(SYS_sigaltstack, &none, nullptr) == 0)
    raw(SYS_munmap, self.fault_stack, kFaultStackBytes);
}

}  // namespace moonquake::lockstep
