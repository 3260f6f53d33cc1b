#pragma once

#include <cstddef>

namespace moonquake::os {

/// While this exists, a forked child gets a private mapping of the file in place of the shared one,
/// so that its stores do not reach its parent. Nothing is copied: on pages that it has not written,
/// the child still sees the parent's stores. Thread-safe.
class PrivateAfterForkGuard {
 public:
  /// The mapping covers the file's first `size` bytes. The mapping and the file must outlive the
  /// guard.
  PrivateAfterForkGuard(void* address, std::size_t size, int fd);
  ~PrivateAfterForkGuard();

  PrivateAfterForkGuard(const PrivateAfterForkGuard&) = delete;
  PrivateAfterForkGuard& operator=(const PrivateAfterForkGuard&) = delete;

 private:
  void* const address_;
};

}  // namespace moonquake::os
