#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace moonquake {

/// Owns a file descriptor, and converts to false if it has none. Closing preserves errno, which may
/// explain the failure that led to it.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor() {
    if (fd_ < 0) return;
    const int saved_errno = errno;
    ::close(fd_);
    errno = saved_errno;
  }

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace moonquake
