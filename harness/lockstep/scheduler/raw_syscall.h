// The only code whose system calls reach the kernel while a thread is in lockstep. Nothing here
// touches errno or other thread-local storage.
#pragma once

#include <sys/syscall.h>
#include <ucontext.h>

#include <cstddef>
#include <cstdint>

extern "C" {
#pragma GCC visibility push(hidden)
/// These bound the instructions that Syscall User Dispatch lets through.
extern const char kLockstepUntrappedBegin[], kLockstepUntrappedEnd[];
/// Returns the result, or a negated errno.
long lockstepSyscall(long number, long a, long b, long c, long d, long e, long f);
/// The child calls `start` with the top of its stack, and must not return from it.
long lockstepClone(unsigned long flags, void* stack, void* tls, void (*start)(void*));
/// Continues with the registers in `context`, as the return from a signal handler does.
[[noreturn]] void lockstepResume(ucontext_t* context);
/// Returns the `sa_restorer` of the scheduler's own signal handlers.
void* lockstepRestorerAddress();
/// Returns false if it met memory that it may not access. The fault handler sees to that, by moving
/// on from `kLockstepCopyInstruction` to `kLockstepCopyFailed`.
bool lockstepCopy(void* to, const void* from, std::size_t size);
extern const char kLockstepCopyInstruction[], kLockstepCopyFailed[];
#pragma GCC visibility pop
}

namespace moonquake::lockstep {

template <typename T>
long asWord(T* pointer) {
  return reinterpret_cast<long>(pointer);
}
inline long asWord(std::nullptr_t) { return 0; }
inline long asWord(long value) { return value; }

template <typename... Args>
long raw(long number, Args... args) {
  const long words[7] = {asWord(args)...};
  return lockstepSyscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

}  // namespace moonquake::lockstep
