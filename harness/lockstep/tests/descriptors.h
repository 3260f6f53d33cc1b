// Small wrappers of the calls that many of these tests make.
#pragma once

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>

#include "engine/util/file_descriptor.h"
#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {

struct Pipe {
  explicit Pipe(int flags = 0) {
    std::array ends{-1, -1};
    EXPECT_EQ(pipe2(ends.data(), flags), 0);
    reader = FileDescriptor(ends[0]);
    writer = FileDescriptor(ends[1]);
  }

  FileDescriptor reader;
  FileDescriptor writer;
};

inline long writeText(const FileDescriptor& file, std::string_view text) {
  return resultOf(write(file.fd(), text.data(), text.size()));
}

/// Returns what one read gives, or the name of its error.
inline std::string readText(const FileDescriptor& file, std::size_t limit = 64) {
  std::string text(limit, '\0');
  const ssize_t size = read(file.fd(), text.data(), limit);
  return size < 0 ? strerrorname_np(errno) : text.substr(0, size);
}

inline int pendingEventsOf(const FileDescriptor& file, short wanted = POLLIN | POLLOUT) {
  pollfd entry{file.fd(), wanted};
  poll(&entry, 1, 0);
  return entry.revents;
}

/// Runs the action on a thread once the caller has most likely blocked. On Linux that is not
/// certain, so a test must pass in either order.
template <typename Action>
[[nodiscard]] std::jthread afterAPause(Action action) {
  return std::jthread([action] {
    usleep(5'000);
    action();
  });
}

}  // namespace moonquake::lockstep
