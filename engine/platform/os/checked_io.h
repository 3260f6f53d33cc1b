// Memory writes that follow a check with no preemption in between. A thread can be descheduled for
// any length of time after it reads a clock, so a plain deadline check proves nothing about the
// next instruction. These functions use Linux's restartable sequences (rseq): if the thread is
// preempted or stopped after `allowed` was called, the write does not continue until `allowed` has
// been called again.
//
// `allowed` should make no system call, since the kernel may miss a stop at the end of one. Without
// restartable sequences, it is called only once. Thread-safe.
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

/// Makes the copies in order. Returns false if `allowed` did, possibly after some bytes were
/// copied.
bool copyIf(std::span<const MemoryCopy> copies, const std::function<bool()>& allowed);

/// Calls `recvmsg` on a non-blocking socket, and passes on its result and errno. Returns nothing if
/// `allowed` returned false.
std::optional<ssize_t> receiveIf(int fd, msghdr* message, const std::function<bool()>& allowed);

/// Whether `copyIf` and `receiveIf` can detect preemption. Both need x86-64 and glibc 2.35.
/// `receiveIf` also needs libc's own `recvmsg`, which a sanitizer or a user-space TCP stack may
/// have replaced.
bool copyDetectsPreemption();
bool receiveDetectsPreemption();

}  // namespace moonquake::os
