#include "harness/lockstep/files/event_files.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/calls/host_calls.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/files/standard_streams.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

constexpr std::uint64_t kMaxEventCount = UINT64_MAX - 1;

template <typename T>
long giveValue(Buffers& buffers, const T& value) {
  noteProgress();
  return buffers.fill(&value, sizeof value) ? long{sizeof value} : -EFAULT;
}

long readRandomBytes(Buffers& buffers) {
  const auto size = static_cast<long>(buffers.left());
  for (std::array<char, 256> bytes{}; buffers.left() > 0;) {
    const std::size_t count = std::min(buffers.left(), bytes.size());
    if (!buffers.fill(bytes.data(), fillRandomly(bytes.data(), count))) return -EFAULT;
  }
  return size;
}

long readSignals(const SignalFd& signal_fd, Buffers& buffers) {
  if (buffers.left() < sizeof(signalfd_siginfo)) return -EINVAL;
  long size = 0;
  for (siginfo_t info;
       buffers.left() >= sizeof(signalfd_siginfo) && takeSignal(signal_fd.mask, info);) {
    const signalfd_siginfo entry{.ssi_signo = static_cast<unsigned>(info.si_signo),
                                 .ssi_code = info.si_code,
                                 .ssi_pid = static_cast<unsigned>(info.si_pid),
                                 .ssi_uid = info.si_uid,
                                 .ssi_status = info.si_status};
    if (giveValue(buffers, entry) < 0) return -EFAULT;
    size += sizeof entry;
  }
  return size;
}

void countExpirations(TimerFd& timer_fd) {
  const Nanos late = machine().now - timer_fd.next;
  if (late < 0) return;
  const Nanos interval = timer_fd.interval;
  timer_fd.expirations += interval > 0 ? 1 + late / interval : 1;
  timer_fd.next = interval > 0 ? deadlineAfter(interval - late % interval) : kNever;
}

long readTimerFd(TimerFd& timer_fd, Buffers& buffers) {
  countExpirations(timer_fd);
  arm(timer_fd.timer, timer_fd.next);
  return giveValue(buffers, std::exchange(timer_fd.expirations, 0));
}

long createEventFd(unsigned count, int flags) {
  return openFile(EventFd{count, (flags & EFD_SEMAPHORE) != 0}, flags);
}

long createTimerFd(int clock, int flags) { return openFile(TimerFd{clock}, flags); }

long createSignalFd(int fd, const SignalSet* mask, std::size_t /*size*/, int flags) {
  if (fd < 0) return openFile(SignalFd{*mask}, flags);
  auto* signal_fd = kindOf<SignalFd>(fileOf(fd));
  if (signal_fd == nullptr) return -EINVAL;
  signal_fd->mask = *mask;
  return fd;
}

long getTimerFd(int fd, itimerspec* value) {
  auto* timer_fd = kindOf<TimerFd>(fileOf(fd));
  if (timer_fd == nullptr) return wrongKindError(fd);
  countExpirations(*timer_fd);
  const Nanos left = timer_fd->next != kNever ? timer_fd->next - machine().now : 0;
  if (value != nullptr) *value = {toTimespec(timer_fd->interval), toTimespec(left)};
  return 0;
}

long setTimerFd(int fd, int flags, const itimerspec* value, itimerspec* old) {
  if (!isValid(value->it_value) || !isValid(value->it_interval)) return -EINVAL;
  if (const long error = getTimerFd(fd, old)) return error;
  auto& timer_fd = *kindOf<TimerFd>(fileOf(fd));
  timer_fd.timer.owner = fileOf(fd);
  timer_fd.interval = toNanos(value->it_interval);
  timer_fd.expirations = 0;
  const Nanos deadline = (flags & TFD_TIMER_ABSTIME) != 0
                             ? deadlineAt(timer_fd.clock, value->it_value)
                             : deadlineAfter(&value->it_value);
  timer_fd.next = toNanos(value->it_value) == 0 ? kNever : deadline;
  arm(timer_fd.timer, std::max(timer_fd.next, machine().now));
  return 0;
}

}  // namespace

std::uint32_t eventsOfEventFile(File& file) {
  if (const auto* event_fd = kindOf<EventFd>(&file))
    return (event_fd->count > 0 ? EPOLLIN : 0U) |
           (event_fd->count < kMaxEventCount ? EPOLLOUT : 0U);
  if (const auto* timer_fd = kindOf<TimerFd>(&file))
    return timer_fd->expirations > 0 ? EPOLLIN : 0U;
  if (const auto* signal_fd = kindOf<SignalFd>(&file)) {
    const SignalSet pending = currentThread().pending.set | currentProcess().pending.set;
    return (pending & signal_fd->mask) != 0 ? EPOLLIN : 0U;
  }
  if (const auto* stream = kindOf<StandardStream>(&file))
    return stream->real_fd == kStandardInputFd ? EPOLLIN : EPOLLOUT;
  return EPOLLIN | EPOLLOUT;
}

long readEventFile(File& file, Buffers buffers) {
  if (const auto* stream = kindOf<StandardStream>(&file)) return readStream(*stream, buffers);
  if (kindOf<RandomDevice>(&file) != nullptr) return readRandomBytes(buffers);
  if (kindOf<Epoll>(&file) != nullptr || buffers.left() < sizeof(std::uint64_t)) return -EINVAL;
  while ((eventsOfEventFile(file) & EPOLLIN) == 0) {
    if (const long error = awaitFile(file, EPOLLIN, false)) return error;
  }
  if (const auto* signal_fd = kindOf<SignalFd>(&file)) return readSignals(*signal_fd, buffers);
  if (auto* timer_fd = kindOf<TimerFd>(&file)) return readTimerFd(*timer_fd, buffers);
  auto& event_fd = *kindOf<EventFd>(&file);
  const std::uint64_t taken = event_fd.semaphore ? 1 : event_fd.count;
  event_fd.count -= taken;
  notify(file, EPOLLOUT);
  return giveValue(buffers, taken);
}

long writeEventFile(File& file, Buffers buffers) {
  if (const auto* stream = kindOf<StandardStream>(&file)) return writeStream(*stream, buffers);
  if (kindOf<RandomDevice>(&file) != nullptr) return static_cast<long>(buffers.left());
  auto* event_fd = kindOf<EventFd>(&file);
  std::uint64_t added = 0;
  if (event_fd == nullptr || buffers.left() < sizeof added) return -EINVAL;
  if (!buffers.drain(&added, sizeof added)) return -EFAULT;
  if (added > kMaxEventCount) return -EINVAL;
  while (added > kMaxEventCount - event_fd->count) {
    if (const long error = awaitFile(file, EPOLLOUT, false)) return error;
  }
  event_fd->count += added;
  noteProgress();
  if (event_fd->count > 0) notify(file, EPOLLIN);
  return sizeof added;
}

void onTimerFdExpired(File& file) {
  countExpirations(*kindOf<TimerFd>(&file));
  notify(file, EPOLLIN);
}

void notifySignalFds(Process& process) {
  for (File* file : process.files) {
    if (kindOf<SignalFd>(file) != nullptr) notify(*file, EPOLLIN);
  }
}

void addEventFileCalls(CallTable& table) {
  table.add<createEventFd>(SYS_eventfd2);
  table.add<createTimerFd>(SYS_timerfd_create);
  table.add<createSignalFd>(SYS_signalfd4);
  table.add<getTimerFd>(SYS_timerfd_gettime);
  table.add<setTimerFd>(SYS_timerfd_settime, Observed::kYes);
}

}  // namespace moonquake::lockstep
