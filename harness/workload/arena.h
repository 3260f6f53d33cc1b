// All of one node's buffers, in one mapping: their order is then the same in every run, and a
// restarted node has them at the same addresses. Pages cost nothing until they are touched.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <span>

namespace moonquake::harness {

class Arena {
 public:
  /// Throws std::bad_alloc if there is not so much address space.
  explicit Arena(std::size_t size) {
    if (size == 0) return;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    memory_ = {static_cast<std::byte*>(start), size};
  }
  ~Arena() {
    if (!memory_.empty()) munmap(memory_.data(), memory_.size());
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// The next `size` bytes.
  std::span<std::byte> take(std::size_t size) {
    taken_ += size;
    return memory_.subspan(taken_ - size, size);
  }

 private:
  std::span<std::byte> memory_;
  std::size_t taken_ = 0;
};

}  // namespace moonquake::harness
