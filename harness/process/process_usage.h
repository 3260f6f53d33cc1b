// The heap memory, the descriptors and the CPU time that a process uses, as its allocator and the
// kernel count them.
#pragma once

#include <moonquake/types.h>
#include <sys/types.h>

#include <cstddef>

namespace moonquake::harness {

struct ProcessUsage {
  std::size_t heap_bytes = 0;  ///< The bytes that are allocated and not yet freed.
  std::size_t open_files = 0;
};

ProcessUsage processUsage();

struct TreeUsage {
  /// User and system time, including that of the children that have been waited for.
  Duration cpu_time{};
  std::size_t private_bytes = 0;  ///< Resident, and neither a file's nor shared memory.
};

/// Returns the sum over the process and its descendants.
TreeUsage usageOfTree(pid_t process);

std::size_t machineMemoryBytes();

}  // namespace moonquake::harness
