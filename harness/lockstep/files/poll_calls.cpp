// poll, select and epoll_wait.
#include <poll.h>
#include <sys/select.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/files/epoll.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

constexpr Nanos kRealPollInterval = 10 * kMillisecond;

Nanos deadlineAfterMillis(int timeout) {
  return timeout < 0 ? kNever : deadlineAfter(timeout * kMillisecond);
}

/// `collect` returns how many descriptors are ready. `subscribe` calls its argument with each file,
/// or null for a real one, and the events that are wanted of it.
template <typename Collect, typename Subscribe>
long waitUntilReady(Nanos deadline, Collect collect, Subscribe subscribe) {
  const bool waits = deadline > machine().now;
  for (;;) {
    if (const long ready = collect()) {
      dropTemporaryMask();
      return ready;
    }
    if (currentThread().saved_mask && hasSignalToTake(currentThread())) return -EINTR;
    if (!waits) {
      subscribe([](File* file, std::uint32_t /*events*/) {
        if (file != nullptr) file->poller = &currentProcess();
      });
      countPoll(Poll::kEmptyPoll);
    }
    if (machine().now >= deadline) return 0;
    Nanos next_look = deadline;
    subscribe([&](File* file, std::uint32_t events) {
      if (file != nullptr) return watchFile(*file, events);
      next_look = std::min(deadline, machine().now + kRealPollInterval);
    });
    if (block(WaitReason::kFile, next_look) == WaitResult::kInterrupted) return -EINTR;
  }
}

/// The events in `unasked` count for every entry.
long pollUntil(std::span<pollfd> entries, Nanos deadline,
               int unasked = POLLERR | POLLHUP | POLLNVAL) {
  const auto collect = [&] {
    long ready = 0;
    for (pollfd& entry : entries) {
      File* file = fileOf(entry.fd);
      std::uint32_t events = entry.fd < 0      ? 0
                             : file != nullptr ? eventsOf(*file)
                                               : eventsOfRealDescriptor(entry.fd);
      events |=
          ((events & POLLIN) != 0 ? POLLRDNORM : 0) | ((events & POLLOUT) != 0 ? POLLWRNORM : 0);
      entry.revents = static_cast<short>(events & (entry.events | unasked));
      ready += entry.revents != 0 ? 1 : 0;
    }
    return ready;
  };
  return waitUntilReady(deadline, collect, [&](auto add) {
    for (const pollfd& entry : entries) {
      const std::uint32_t aliases = ((entry.events & POLLRDNORM) != 0 ? POLLIN : 0) |
                                    ((entry.events & POLLWRNORM) != 0 ? POLLOUT : 0);
      if (entry.fd >= 0) add(fileOf(entry.fd), entry.events | aliases);
    }
  });
}

long pollCall(pollfd* entries, std::size_t count, int timeout) {
  return pollUntil({entries, count}, deadlineAfterMillis(timeout));
}

long pollWithMask(pollfd* entries, std::size_t count, const timespec* timeout,
                  const SignalSet* mask) {
  useTemporaryMask(mask);
  return pollUntil({entries, count}, deadlineAfter(timeout));
}

/// The sets are for reading, writing and exceptions.
long selectUntil(int limit, const std::array<std::uint64_t*, 3>& sets, Nanos deadline) {
  constexpr std::array<short, 3> kEvents{POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};
  SharedVector<pollfd> entries;
  const auto bit = [](int fd) { return std::uint64_t{1} << fd % 64; };
  for (int fd = 0; fd < limit; ++fd) {
    short events = 0;
    for (std::size_t i = 0; i < sets.size(); ++i) {
      if (sets[i] != nullptr && (sets[i][fd / 64] & bit(fd)) != 0) events |= kEvents[i];
    }
    if (events != 0) entries.push_back({fd, events});
  }
  if (const long result = pollUntil(entries, deadline, POLLNVAL); result < 0) return result;
  if (std::ranges::count(entries, POLLNVAL, &pollfd::revents) > 0) return -EBADF;
  long ready = 0;
  for (const pollfd& entry : entries) {
    for (std::size_t i = 0; i < sets.size(); ++i) {
      if (sets[i] == nullptr) continue;
      if ((entry.revents & kEvents[i]) == 0) sets[i][entry.fd / 64] &= ~bit(entry.fd);
      ready += (sets[i][entry.fd / 64] & bit(entry.fd)) != 0 ? 1 : 0;
    }
  }
  return ready;
}

long selectWithMask(int limit, std::uint64_t* reads, std::uint64_t* writes,
                    std::uint64_t* exceptions, timespec* timeout, const SignalSet* const* mask) {
  useTemporaryMask(mask != nullptr ? *mask : nullptr);
  const Nanos deadline = deadlineAfter(timeout);
  const long result = selectUntil(limit, {reads, writes, exceptions}, deadline);
  if (deadline != kNever) *timeout = toTimespec(std::max(deadline - machine().now, 0L));
  return result;
}

long selectCall(int limit, std::uint64_t* reads, std::uint64_t* writes, std::uint64_t* exceptions,
                timeval* timeout) {
  if (timeout == nullptr) return selectUntil(limit, {reads, writes, exceptions}, kNever);
  timespec left{timeout->tv_sec, timeout->tv_usec * kMicrosecond};
  const long result = selectWithMask(limit, reads, writes, exceptions, &left, nullptr);
  *timeout = {left.tv_sec, left.tv_nsec / kMicrosecond};
  return result;
}

long createEpoll(int flags) { return openFile(Epoll{}, flags); }
long createEpollOfSize() { return createEpoll(0); }

long epollUntil(int fd, epoll_event* events, int capacity, Nanos deadline) {
  File* file = fileOf(fd);
  auto* epoll = kindOf<Epoll>(file);
  if (epoll == nullptr) return wrongKindError(fd);
  if (capacity <= 0) return -EINVAL;
  return waitUntilReady(
      deadline, [&] { return takeEvents(*epoll, {events, static_cast<std::size_t>(capacity)}); },
      [&](auto add) {
        add(file, EPOLLIN);
        if (hasRealItems(*epoll)) add(nullptr, 0);
      });
}

long epollCall(int fd, epoll_event* events, int capacity, int timeout) {
  return epollUntil(fd, events, capacity, deadlineAfterMillis(timeout));
}

long epollWithMask(int fd, epoll_event* events, int capacity, int timeout, const SignalSet* mask) {
  useTemporaryMask(mask);
  return epollCall(fd, events, capacity, timeout);
}

long epollWithTimespec(int fd, epoll_event* events, int capacity, const timespec* timeout,
                       const SignalSet* mask) {
  useTemporaryMask(mask);
  return epollUntil(fd, events, capacity, deadlineAfter(timeout));
}

}  // namespace

void addPollCalls(CallTable& table) {
  table.add<pollCall>(SYS_poll, Observed::kYes);
  table.add<pollWithMask>(SYS_ppoll, Observed::kYes);
  table.add<selectCall>(SYS_select, Observed::kYes);
  table.add<selectWithMask>(SYS_pselect6, Observed::kYes);
  table.add<createEpoll>(SYS_epoll_create1);
  table.add<createEpollOfSize>(SYS_epoll_create);
  table.add<controlEpoll>(SYS_epoll_ctl, Observed::kYes);
  table.add<epollCall>(SYS_epoll_wait, Observed::kYes);
  table.add<epollWithMask>(SYS_epoll_pwait, Observed::kYes);
  table.add<epollWithTimespec>(SYS_epoll_pwait2, Observed::kYes);
}

}  // namespace moonquake::lockstep
