#include "harness/lockstep/files/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/files/epoll.h"
#include "harness/lockstep/files/event_files.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

/// Copying takes time, at 10 GB/s. It counts in whole pages, so that the length of a path in a
/// message changes no schedule.
constexpr Nanos kPageCopyTime = 400;
constexpr std::size_t kCopiedPageBytes = 4096;

}  // namespace

File* fileOf(long fd) {
  const auto& files = currentProcess().files;
  const auto index = static_cast<unsigned>(fd);
  return index < files.size() ? files[index] : nullptr;
}

long wrongKindError(int fd) { return raw(SYS_fcntl, fd, F_GETFD) < 0 ? -EBADF : -EINVAL; }

void setFile(Process& process, std::size_t fd, File* file) {
  if (fd >= process.files.size()) {
    if (file == nullptr) return;
    process.files.resize(fd + 1);
  }
  if (file != nullptr) ++file->references;
  if (File* old = std::exchange(process.files[fd], file)) release(*old);
}

void release(File& file) {
  if (--file.references > 0) return;
  while (!file.watches.empty()) removeEpollItem(*file.watches.back());
  if (auto* epoll = kindOf<Epoll>(&file)) {
    while (!epoll->items.empty()) removeEpollItem(*epoll->items.back());
  } else if (auto* timer_fd = kindOf<TimerFd>(&file)) {
    cancel(timer_fd->timer);
  } else if (kindOf<Socket>(&file) != nullptr && !closeSocket(file)) {
    return;
  }
  destroyShared(&file);
}

long addDescriptor(File& file, int flags) {
  const long fd = raw(SYS_eventfd2, 0, (flags & O_CLOEXEC) | O_NONBLOCK);
  if (fd >= 0) setFile(currentProcess(), fd, &file);
  return fd;
}

long openFile(decltype(File::kind) kind, int flags) {
  File& file = *makeShared<File>(std::move(kind), 1, (flags & O_NONBLOCK) != 0);
  const long fd = addDescriptor(file, flags);
  release(file);
  return fd;
}

unsigned modeOf(const File& file) {
  if (const auto* socket = std::get_if<Socket>(&file.kind))
    return socket->isPipe() ? S_IFIFO | 0600 : S_IFSOCK | 0777;
  if (std::holds_alternative<StandardStream>(file.kind)) return S_IFIFO | 0600;
  return std::holds_alternative<RandomDevice>(file.kind) ? S_IFCHR | 0666 : 0600;
}

std::uint32_t eventsOf(File& file) {
  if (const auto* socket = kindOf<Socket>(&file)) return eventsOf(*socket);
  if (auto* epoll = kindOf<Epoll>(&file)) return hasEvents(*epoll) ? EPOLLIN : 0U;
  return eventsOfEventFile(file);
}

void notify(File& file, std::uint32_t events) {
  if (Process* poller = std::exchange(file.poller, nullptr)) wakeSpinners(*poller);
  for (Watch* watch : file.watches) {
    if ((events & (watch->event.events | EPOLLERR | EPOLLHUP)) == 0) continue;
    if (watch->epoll != nullptr) {
      queueEpollItem(*watch);
    } else if (watch->thread->waiting == WaitReason::kFile) {
      wake(*watch->thread);
    }
  }
}

void watchFile(File& file, std::uint32_t events) {
  Thread& self = currentThread();
  if (const auto found = std::ranges::find(file.watches, &self, &Watch::thread);
      found != file.watches.end()) {
    (*found)->event.events |= events;
    return;
  }
  ++file.references;
  file.watches.push_back(
      self.watches.emplace_back(makeShared<Watch>(&file, epoll_event{events}, &self)));
}

void releaseWatches(Thread& thread) {
  for (Watch* watch : thread.watches) {
    std::erase(watch->file->watches, watch);
    release(*watch->file);
    destroyShared(watch);
  }
  thread.watches.clear();
}

long awaitFile(File& file, std::uint32_t events, bool nonblocking, Nanos deadline) {
  if (nonblocking || file.nonblocking) {
    file.poller = &currentProcess();
    countPoll(Poll::kEmptyPoll);
    return -EAGAIN;
  }
  watchFile(file, events);
  const WaitResult result = block(WaitReason::kFile, deadline);
  if (result == WaitResult::kInterrupted) return deadline == kNever ? kRestartAfterSignal : -EINTR;
  return result == WaitResult::kTimedOut ? -EAGAIN : 0;
}

Buffers::Buffers(std::span<const iovec> parts) : parts_(parts) {
  for (const iovec& part : parts) left_ += part.iov_len;
}

bool Buffers::copy(void* other, std::size_t size, bool into_program) {
  if (currentThread().unobserved_depth == 0)
    machine().now += static_cast<Nanos>(size / kCopiedPageBytes) * kPageCopyTime;
  left_ -= size;
  for (auto* at = static_cast<char*>(other); size > 0;) {
    const iovec& part = parts_.front();
    const std::size_t count = std::min(size, part.iov_len - offset_);
    char* const program = static_cast<char*>(part.iov_base) + offset_;
    if (!(into_program ? lockstepCopy(program, at, count) : lockstepCopy(at, program, count)))
      return false;
    at += count;
    size -= count;
    offset_ += count;
    if (offset_ < part.iov_len) continue;
    parts_ = parts_.subspan(1);
    offset_ = 0;
  }
  return true;
}

}  // namespace moonquake::lockstep
