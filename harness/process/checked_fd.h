// A file descriptor with one owner. Failures to get one throw std::system_error.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace moonquake::harness {

/// Throws for the current errno.
[[noreturn]] void throwErrno(const std::string& what);

class Descriptor {
 public:
  /// Takes a system call's result; `what` names it if that is an error.
  Descriptor(int fd, const std::string& what);
  /// An empty file, for writing.
  static Descriptor create(const std::string& path);
  /// A file in memory that refuses what is written past `capacity`. Unlike a pipe, it needs no
  /// reader while a child writes to it.
  static Descriptor memory(std::size_t capacity);
  static std::pair<Descriptor, Descriptor> socketPair();

  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

  /// False, with errno set, unless all of it was written.
  bool write(std::string_view text) const;
  /// What has been written, by this process and by those that share the descriptor.
  std::string written(std::size_t from = 0) const;

 private:
  int fd_;
};

}  // namespace moonquake::harness
