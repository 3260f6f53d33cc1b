#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace moonquake::soft {

/// A descriptor or none. Closing it keeps errno, which may say why it was given up.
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
    const int reason = errno;
    close(fd_);
    errno = reason;
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

}  // namespace moonquake::soft
