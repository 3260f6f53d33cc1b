// Puts the calling process under the scheduler.
#pragma once

#include <string_view>

namespace moonquake::lockstep {

/// Maps the memory of kSharedMemoryFd. Returns 0, or a negated errno.
long mapSharedMemory();

/// The calling thread must be the machine's current one. Returns what the kernel refused, or "".
std::string_view attachProcess(void (*print_stack)());

}  // namespace moonquake::lockstep
