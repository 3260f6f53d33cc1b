#include "harness/lockstep/files/standard_streams.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/signals.h"

namespace moonquake::lockstep {
namespace {

using StreamChunk = std::array<char, PIPE_BUF>;

/// Returns false if a signal has come from outside, such as that of Ctrl-C.
bool awaitRealStream(int fd, short events) {
  for (pollfd entry{fd, events}; !machine().has_signals_from_outside;) {
    if (raw(SYS_poll, &entry, 1, 100) > 0) return true;
  }
  return false;
}

}  // namespace

void disguiseStandardStreams() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    const StandardStream stream{static_cast<ReservedFd>(kStandardInputFd + fd)};
    setFile(currentProcess(), fd, makeShared<File>(stream));
  }
}

long readStream(const StandardStream& stream, Buffers buffers) {
  if (stream.real_fd != kStandardInputFd) return -EBADF;
  if (termios settings{}; raw(SYS_ioctl, stream.real_fd, TCGETS, &settings) == 0) return 0;
  long total = 0;
  for (StreamChunk chunk; buffers.left() > 0;) {
    if (!awaitRealStream(stream.real_fd, POLLIN)) return total > 0 ? total : kRestartAfterSignal;
    // Whole pages would take virtual time, and the pieces in which input arrives must not matter.
    const long size =
        raw(SYS_read, stream.real_fd, chunk.data(), std::min(buffers.left(), chunk.size() / 2));
    if (size <= 0) return total > 0 ? total : size;
    if (!buffers.fill(chunk.data(), size)) return -EFAULT;
    total += size;
  }
  return total;
}

long writeStream(const StandardStream& stream, Buffers buffers) {
  if (stream.real_fd == kStandardInputFd) return -EBADF;
  const auto total = static_cast<long>(buffers.left());
  for (StreamChunk chunk; buffers.left() > 0;) {
    const std::size_t size = std::min(buffers.left(), chunk.size());
    if (!buffers.drain(chunk.data(), size)) return -EFAULT;
    for (std::size_t sent = 0; sent < size;) {
      const long result = raw(SYS_write, stream.real_fd, chunk.data() + sent, size - sent);
      if (result == -EAGAIN && awaitRealStream(stream.real_fd, POLLOUT)) continue;
      if (result == -EPIPE) sendSignal(currentProcess(), &currentThread(), SIGPIPE, {SI_USER});
      if (result < 0) return result;
      sent += result;
    }
  }
  return total;
}

}  // namespace moonquake::lockstep
