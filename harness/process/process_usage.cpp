#include "harness/process/process_usage.h"

#include <malloc.h>

#include "harness/process/posix_util.h"

// This weak symbol is null unless a sanitizer, which has its own allocator, is linked in.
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

ProcessUsage processUsage() {
  // Listing the folder opens one descriptor itself, which is not counted.
  return {.heap_bytes = heapBytes(), .open_files = numericEntries("/proc/self/fd").size() - 1};
}

}  // namespace moonquake::harness
