#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace moonquake::soft {

/// Owns a file descriptor, or none. Closing preserves errno, which may explain the failure that led
/// to it.
class OwnedFd {
 public:
  explicit OwnedFd(int fd = -1) : fd_(fd) {}
  OwnedFd(OwnedFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  OwnedFd& operator=(OwnedFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~OwnedFd() {
    if (fd_ < 0) return;
    const int saved_errno = errno;
    close(fd_);
    errno = saved_errno;
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

}  // namespace moonquake::soft
