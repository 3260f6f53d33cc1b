#include "harness/process/process_usage.h"

#include <malloc.h>

#include "harness/process/folder.h"

// Null unless a sanitizer, which has an allocator of its own, is linked in.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace moonquake::harness {
namespace {

std::size_t heapBytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace

Footprint footprint() {
  // The listing has one open itself.
  return {.heap_bytes = heapBytes(), .open_files = numbersIn("/proc/self/fd").size() - 1};
}

}  // namespace moonquake::harness
