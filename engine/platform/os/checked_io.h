// Writes to memory that follow a check with no stop in between. A thread can be stopped for any
// time after it has read a clock, so a plain check of a deadline proves nothing about the next
// instruction. These use Linux's restartable sequences: if the thread is preempted or stopped once
// `allowed` has been called, the write does not go on until `allowed` has been called again.
//
// `allowed` should make no system call, since the kernel may overlook a stop at the end of one.
// Without restartable sequences, it is called once. Thread-safe.
#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

namespace moonquake::os {

struct MemoryCopy {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t length = 0;
};

/// Makes the copies in order. False if `allowed` refused, perhaps after some bytes were copied.
bool copyIf(std::span<const MemoryCopy> copies, const std::function<bool()>& allowed);

/// `recvmsg` on a socket that does not block, with its result and errno. None if `allowed` refused.
std::optional<ssize_t> receiveIf(int fd, msghdr* message, const std::function<bool()>& allowed);

/// Whether each of those notices a stop. Both need x86-64 and glibc 2.35. `receiveIf` also needs
/// that no library, such as a sanitizer or a user-space TCP stack, has replaced `recvmsg`.
bool copyNoticesStops();
bool receiveNoticesStops();

}  // namespace moonquake::os
