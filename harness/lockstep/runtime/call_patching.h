// Spares libc's busiest system calls the trap, which costs more than most of them do. Once such a
// call has been trapped, its `mov $number, %eax` becomes a jump into the scheduler. The `syscall`
// after it stays, for code that jumps there.
#pragma once

#include <cstdint>

namespace moonquake::lockstep {

/// Call it once in each program, before `patchCall`.
void findLibc();

/// `next` is the address after the trapped instruction. It does nothing if the call is not libc's,
/// is a rare one, or has another form.
void patchCall(long number, std::uintptr_t next);

}  // namespace moonquake::lockstep
