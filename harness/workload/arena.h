// One mapping that holds all of a node's buffers. Their order is then the same in every run, and a
// restarted node has them at the same addresses. Pages cost nothing until they are touched.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <span>

namespace moonquake::harness {

class Arena {
 public:
  /// Whether a forked child gets its own copy of the memory, or shares it.
  enum Sharing : int { kPrivate = MAP_PRIVATE, kShared = MAP_SHARED };

  /// Throws std::bad_alloc if there is not enough address space.
  Arena(std::size_t size, Sharing sharing) {
    if (size == 0) return;
    void* start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    memory_ = {static_cast<std::byte*>(start), size};
  }
  ~Arena() {
    if (!memory_.empty()) munmap(memory_.data(), memory_.size());
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  std::span<std::byte> memory() const { return memory_; }

 private:
  std::span<std::byte> memory_;
};

}  // namespace moonquake::harness
