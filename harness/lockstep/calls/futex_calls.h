#pragma once

#include <cstdint>

namespace moonquake::lockstep {

/// Wakes up to `count` threads that wait on the word, and returns how many there were.
long wakeFutex(const void* address, bool shared, int count, std::uint32_t bitset = UINT32_MAX);
/// Has each thread that waits on a futex in shared memory look again, since a process has ended.
void wakeSharedFutexes();
long yieldCall();

}  // namespace moonquake::lockstep
