// What this process holds, as its allocator and the kernel count it.
#pragma once

#include <cstddef>

namespace moonquake::harness {

struct Footprint {
  std::size_t heap_bytes = 0;  ///< Allocated and not yet freed.
  std::size_t open_files = 0;
};

Footprint footprint();

}  // namespace moonquake::harness
