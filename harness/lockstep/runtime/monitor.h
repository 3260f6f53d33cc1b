// The one process of a session that runs in real time. It notices when the thread whose turn it is
// has died or makes no call, and it cleans up if the first process dies.
#pragma once

#include <cstddef>
#include <span>

namespace moonquake::lockstep {

/// It shares the caller's memory, and runs on `stack`. Returns its pid, or a negated errno.
long startMonitor(std::span<std::byte> stack);
/// Waits until it has removed the overlay and exited.
void stopMonitor(long pid);

}  // namespace moonquake::lockstep
