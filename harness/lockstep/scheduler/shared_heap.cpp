#include "harness/lockstep/scheduler/shared_heap.h"

#include <algorithm>
#include <bit>

#include "harness/lockstep/scheduler/text.h"

namespace moonquake::lockstep {
namespace {

int sizeClassOf(std::size_t size) {
  return static_cast<int>(std::bit_width(std::max<std::size_t>(size, 16) - 1));
}

}  // namespace

void* SharedHeap::allocate(std::size_t size) {
  const int size_class = sizeClassOf(size);
  void*& head = free_lists_[size_class];
  if (head != nullptr) return std::exchange(head, *static_cast<void**>(head));
  const std::size_t offset = std::exchange(used_, used_ + (std::size_t{1} << size_class));
  if (used_ > kSharedBytes) fatal("pipes and sockets hold more than 4 GiB");
  return reinterpret_cast<void*>(kSharedAddress + offset);
}

void SharedHeap::free(void* block, std::size_t size) {
  *static_cast<void**>(block) = std::exchange(free_lists_[sizeClassOf(size)], block);
}

}  // namespace moonquake::lockstep
