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

/// Returns the user and system time of the process and its descendants, including those that they
/// have waited for.
Duration cpuTimeOfTree(pid_t process);

}  // namespace moonquake::harness
