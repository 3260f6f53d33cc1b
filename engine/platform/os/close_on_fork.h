// Descriptors that a forked child does not keep, as with the FD_CLOFORK that Linux lacks. A child's
// copy of a socket would keep its dead parent's port in use, and hide the parent's exit from peers.
#pragma once

#include <functional>
#include <utility>

namespace moonquake::os {

/// Owns a file descriptor, and converts to false if it has none. In a forked child the number
/// refers to a placeholder, so that an inherited object cannot close a file that the child has
/// opened.
class CloseOnForkDescriptor {
 public:
  CloseOnForkDescriptor() = default;
  /// `open` returns a descriptor, or -1 with errno set, which is preserved. It must not block,
  /// since `fork` waits for it.
  explicit CloseOnForkDescriptor(const std::function<int()>& open);
  CloseOnForkDescriptor(CloseOnForkDescriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)) {}
  CloseOnForkDescriptor& operator=(CloseOnForkDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~CloseOnForkDescriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace moonquake::os
