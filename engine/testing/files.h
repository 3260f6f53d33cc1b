// Temporary files for tests, and helpers that inspect and limit a process's resources.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <moonquake/engine.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "engine/util/file_descriptor.h"

namespace moonquake::test {

/// This asks the kernel and not the engine, so that a bug in the engine cannot cause a test to be
/// skipped.
inline std::string whyNoFileSegments() {
  std::array<std::uint64_t, 15> params{};
  const FileDescriptor ring(static_cast<int>(syscall(SYS_io_uring_setup, 1, params.data())));
  return ring ? "" : std::string("io_uring is refused here: ") + std::strerror(errno);
}

inline std::string readAll(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  std::vector<char> piece(1 << 16);
  for (ssize_t got = 0; (got = read(file.fd(), piece.data(), piece.size())) > 0;) {
    bytes.append(piece.data(), got);
  }
  return bytes;
}

class TempFile {
 public:
  explicit TempFile(const std::string& bytes, const std::string& stem = "moonquake-")
      : path_(testing::TempDir() + stem + "XXXXXX"), file_(mkostemp(path_.data(), O_CLOEXEC)) {
    write(bytes);
  }
  ~TempFile() { unlink(path_.c_str()); }

  const std::string& path() const { return path_; }
  std::string segment() const { return "file://" + path_; }
  std::string bytes() const { return readAll(path_); }
  void write(const std::string& bytes) {
    EXPECT_EQ(pwrite(file_.fd(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  }

  /// Renames a new file, which holds `bytes`, over this one.
  void replace(const std::string& bytes) {
    TempFile successor(bytes);
    EXPECT_EQ(rename(successor.path_.c_str(), path_.c_str()), 0);
    file_ = std::move(successor.file_);
  }

 private:
  std::string path_;
  FileDescriptor file_;
};

/// Lowers one of this process's resource limits until it is destroyed.
class ScopedResourceLimit {
 public:
  ScopedResourceLimit(int resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit lowered{value, before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
  }
  ~ScopedResourceLimit() { setrlimit(resource_, &before_); }
  ScopedResourceLimit(const ScopedResourceLimit&) = delete;
  ScopedResourceLimit& operator=(const ScopedResourceLimit&) = delete;

 private:
  int resource_;
  rlimit before_{};
};

inline std::vector<int> openDescriptors() {
  std::vector<int> numbers;
  DIR* folder = opendir("/proc/self/fd");
  while (const dirent* entry = readdir(folder)) {
    if (entry->d_name[0] == '.') continue;
    if (const int fd = std::stoi(entry->d_name); fd != dirfd(folder)) numbers.push_back(fd);
  }
  closedir(folder);
  return numbers;
}

/// Returns the lines of /proc/self/maps that contain `text`.
inline std::vector<std::string> mappingsWith(const std::string& text) {
  const std::string all = readAll("/proc/self/maps");
  std::vector<std::string> lines;
  for (std::size_t at = all.find(text); at != std::string::npos; at = all.find(text, at)) {
    const std::size_t start = all.rfind('\n', at) + 1;
    at = all.find('\n', at);
    lines.push_back(all.substr(start, at - start));
  }
  return lines;
}

/// Returns the sockets that a process has open, each as "socket:[inode]".
inline std::set<std::string> socketsOf(pid_t pid) {
  std::set<std::string> sockets;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    if (target.starts_with("socket:")) sockets.insert(target);
  }
  return sockets;
}

}  // namespace moonquake::test
