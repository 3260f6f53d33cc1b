// The files that threads wait on: sockets, pipes, eventfds and the like. They are emulated in
// shared memory, so that the scheduler knows whom each change wakes. Each descriptor of one is a
// real placeholder, which leaves numbering, limits and close-on-exec to the kernel.
#pragma once

#include <sys/epoll.h>
#include <sys/uio.h>

#include <span>
#include <variant>

#include "harness/lockstep/files/socket.h"
#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

struct EventFd {
  std::uint64_t count = 0;
  bool semaphore = false;
};

struct TimerFd {
  int clock = 0;
  Timer timer{Timer::Kind::kTimerFd};
  /// The next expiry that is not yet counted. As on Linux, only a read arms the timer for it.
  Nanos next = kNever;
  Nanos interval = 0;
  std::uint64_t expirations = 0;
};

struct SignalFd {
  SignalSet mask = 0;
};

struct RandomDevice {};

/// One of the session's real standard streams, which looks like a pipe.
struct StandardStream {
  ReservedFd real_fd = kStandardInputFd;
};

struct Epoll {
  SharedVector<Watch*> items{};
  /// Those that may have events, oldest first.
  SharedVector<Watch*> ready{};
};

/// A thread's or an epoll instance's interest in a file.
struct Watch {
  File* file = nullptr;  ///< It is null for an epoll item that is a real descriptor.
  epoll_event event{};
  Thread* thread = nullptr;
  File* epoll = nullptr;
  int fd = -1;
  bool queued = false;
};

/// The real device and inode of a FIFO.
using FifoName = std::pair<dev_t, ino_t>;

struct File {
  std::variant<EventFd, TimerFd, SignalFd, RandomDevice, StandardStream, Epoll, Socket> kind;
  /// Descriptors, calls in progress and messages that carry the file.
  int references = 0;
  bool nonblocking = false;
  std::uint64_t inode = ++machine().files_created;
  /// How many calls and context switches there had been when it was opened.
  std::uint64_t opened_at = machine().calls + machine().context_switches;
  std::optional<FifoName> fifo{};
  std::optional<unsigned> permissions{};  ///< What fchmod has set.
  SharedVector<Watch*> watches{};
  /// The process that last found the file not ready without waiting, and so may be spinning on it.
  Process* poller = nullptr;
};

/// Returns null for a descriptor that is real or closed.
File* fileOf(long fd);
template <typename Kind>
Kind* kindOf(File* file) {
  return file != nullptr ? std::get_if<Kind>(&file->kind) : nullptr;
}

/// The negated errno of a call that needs another kind of file than the descriptor has.
long wrongKindError(int fd);

/// `file` may be null. The descriptor's earlier file is released.
void setFile(Process& process, std::size_t fd, File* file);
/// Closes the file if that was its last reference.
void release(File& file);
/// Returns a new descriptor, or a negated errno. Only O_CLOEXEC counts among `flags`.
long addDescriptor(File& file, int flags);
/// The same for a new file, which O_NONBLOCK applies to.
long openFile(decltype(File::kind) kind, int flags);

unsigned modeOf(const File& file);
/// Returns the events that poll would.
std::uint32_t eventsOf(File& file);
/// Wakes whoever waits for one of these events.
void notify(File& file, std::uint32_t events);

/// Keeps the file open until the current call ends, and has those events end its waits.
void watchFile(File& file, std::uint32_t events);
void releaseWatches(Thread& thread);
/// Waits for a change that may bring one of the events. Returns 0, or the call's negated errno.
long awaitFile(File& file, std::uint32_t events, bool nonblocking, Nanos deadline = kNever);

/// The program's buffers of one call, which it fills or drains from the front.
class Buffers {
 public:
  explicit Buffers(std::span<const iovec> parts);

  std::size_t left() const { return left_; }
  /// `size` is at most `left()`. These return false if the program's memory is not accessible.
  bool fill(const void* from, std::size_t size) {
    return copy(const_cast<void*>(from), size, true);
  }
  bool drain(void* to, std::size_t size) { return copy(to, size, false); }

 private:
  bool copy(void* other, std::size_t size, bool into_program);

  std::span<const iovec> parts_;
  std::size_t offset_ = 0;
  std::size_t left_ = 0;
};

}  // namespace moonquake::lockstep
