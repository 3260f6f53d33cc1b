#pragma once

#include <cstddef>

namespace moonquake::os {

/// While this lives, a child that `fork` makes has a private mapping of the file in place of the
/// shared one, so that its stores do not reach its parent. Nothing is copied: on pages that it has
/// not written, the child still sees the parent's stores. Thread-safe.
class PrivateAfterFork {
 public:
  /// The mapping is of the file's first `size` bytes. Both must outlive this.
  PrivateAfterFork(void* address, std::size_t size, int fd);
  ~PrivateAfterFork();

  PrivateAfterFork(const PrivateAfterFork&) = delete;
  PrivateAfterFork& operator=(const PrivateAfterFork&) = delete;

 private:
  void* const address_;
};

}  // namespace moonquake::os
