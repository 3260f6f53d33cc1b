// The heap memory and the descriptors that this process holds, as its allocator and the kernel
// count them.
#pragma once

#include <cstddef>

namespace moonquake::harness {

struct ProcessUsage {
  std::size_t heap_bytes = 0;  ///< The bytes that are allocated and not yet freed.
  std::size_t open_files = 0;
};

ProcessUsage processUsage();

}  // namespace moonquake::harness
