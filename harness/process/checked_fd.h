// An owned file descriptor whose constructor throws std::system_error if the call that opened it
// failed.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace moonquake::harness {

/// Throws std::system_error for the current errno.
[[noreturn]] void throwErrno(const std::string& what);

class CheckedFd {
 public:
  /// Takes the result of a system call. If that is an error, the exception names the object as
  /// `what`.
  CheckedFd(int fd, const std::string& what);
  /// Creates or truncates a file, and opens it for writing.
  static CheckedFd create(const std::string& path);
  /// Creates a memfd that rejects writes past `capacity`. Unlike a pipe, it needs no reader while a
  /// child writes to it.
  static CheckedFd memoryFile(std::size_t capacity);
  static std::pair<CheckedFd, CheckedFd> socketPair();

  CheckedFd(CheckedFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  CheckedFd& operator=(CheckedFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~CheckedFd();

  int get() const { return fd_; }

  /// Returns false, with errno set, unless all of `text` was written.
  bool write(std::string_view text) const;
  /// Returns what this process, and the processes that share the descriptor, have written from that
  /// offset on.
  std::string readWritten(std::size_t from = 0) const;

 private:
  int fd_;
};

}  // namespace moonquake::harness
