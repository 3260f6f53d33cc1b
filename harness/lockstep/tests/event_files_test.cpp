// eventfd, timerfd and signalfd.
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include <csignal>
#include <cstdint>

#include "harness/lockstep/tests/descriptors.h"

namespace moonquake::lockstep {
namespace {

/// Returns the count, or a negated errno.
long readCount(const FileDescriptor& file) {
  std::uint64_t count = 0;
  return read(file.fd(), &count, sizeof count) < 0 ? -errno : static_cast<long>(count);
}

long addCount(const FileDescriptor& file, std::uint64_t count) {
  return resultOf(eventfd_write(file.fd(), count));
}

MOONQUAKE_ON_BOTH_KERNELS(EventFds);

TEST_P(EventFds, AddUpOrCountDown) {
  const FileDescriptor sum(eventfd(2, EFD_NONBLOCK));
  addCount(sum, 3);
  EXPECT_EQ(readText(sum, 7), "EINVAL");
  EXPECT_EQ(readCount(sum), 5);
  EXPECT_EQ(readCount(sum), -EAGAIN);
  EXPECT_EQ(addCount(sum, UINT64_MAX), -EINVAL);

  const FileDescriptor semaphore(eventfd(2, EFD_NONBLOCK | EFD_SEMAPHORE));
  for (const long expected : {1, 1, -EAGAIN}) EXPECT_EQ(readCount(semaphore), expected);
}

TEST_P(EventFds, AReaderWaitsForAnotherProcess) {
  const FileDescriptor event(eventfd(0, 0));
  const pid_t child = startChild([&] { EXPECT_EQ(readCount(event), 7); });
  usleep(5'000);
  addCount(event, 7);
  EXPECT_EQ(waitStatusOf(child), 0);
}

TEST_P(EventFds, AWriterWaitsWhileTheCountIsFull) {
  const FileDescriptor event(eventfd(0, 0));
  addCount(event, UINT64_MAX - 1);
  EXPECT_EQ(pendingEventsOf(event), POLLIN);
  const auto reader = afterAPause([&] { readCount(event); });
  EXPECT_EQ(addCount(event, 1), 0);
  EXPECT_EQ(pendingEventsOf(event), POLLIN | POLLOUT);
}

MOONQUAKE_ON_BOTH_KERNELS(TimerFds);

long setTimer(const FileDescriptor& timer, const itimerspec& value, int flags = 0) {
  return resultOf(timerfd_settime(timer.fd(), flags, &value, nullptr));
}

TEST_P(TimerFds, ExpireOnceUnlessTheyAreDisarmed) {
  const FileDescriptor timer(timerfd_create(CLOCK_MONOTONIC, 0));
  setTimer(timer, {.it_value = {0, 1'000'000}});
  EXPECT_EQ(readCount(timer), 1);
  setTimer(timer, {.it_value = {100, 0}});
  itimerspec left{};
  timerfd_gettime(timer.fd(), &left);
  EXPECT_THAT(left.it_value.tv_sec, testing::AllOf(testing::Gt(50), testing::Le(100)));
  setTimer(timer, {.it_value = {0, 1}});
  usleep(1'000);
  setTimer(timer, {});
  EXPECT_EQ(pendingEventsOf(timer), 0);
}

TEST_P(TimerFds, CountEveryPeriodSinceAnAbsoluteStart) {
  const FileDescriptor timer(timerfd_create(CLOCK_REALTIME, 0));
  timespec start{};
  clock_gettime(CLOCK_REALTIME, &start);
  start.tv_sec -= 250;
  setTimer(timer, {{100, 0}, start}, TFD_TIMER_ABSTIME);
  EXPECT_EQ(readCount(timer), 3);
  itimerspec left{};
  timerfd_gettime(timer.fd(), &left);
  EXPECT_LE(left.it_value.tv_sec, 50);
  EXPECT_EQ(left.it_interval.tv_sec, 100);
}

TEST_P(TimerFds, APeriodShorterThanACallLosesNoExpiry) {
  const FileDescriptor timer(timerfd_create(CLOCK_MONOTONIC, 0));
  setTimer(timer, {{0, 1}, {0, 1}});
  usleep(100'000);
  EXPECT_GE(readCount(timer), 100'000'000);
}

TEST_P(TimerFds, RefuseBadArguments) {
  const FileDescriptor timer(timerfd_create(CLOCK_MONOTONIC, 0));
  const Pipe pipe;
  EXPECT_EQ(setTimer(timer, {.it_value = {0, 1'000'000'000}}), -EINVAL);
  EXPECT_EQ(setTimer(pipe.reader, {}), -EINVAL);
  EXPECT_EQ(setTimer(FileDescriptor(), {}), -EBADF);
  EXPECT_EQ(writeText(timer, "12345678"), -EINVAL);
}

MOONQUAKE_ON_BOTH_KERNELS(SignalFds);

FileDescriptor blockAndOpen(std::initializer_list<int> signals) {
  sigset_t set{};
  for (const int signal : signals) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  return FileDescriptor(signalfd(-1, &set, 0));
}

TEST_P(SignalFds, GiveAllPendingSignalsInOneRead) {
  EXPECT_EQ(waitStatusOf(startChild([] {
              const FileDescriptor signals = blockAndOpen({SIGUSR1, SIGUSR2});
              EXPECT_EQ(pendingEventsOf(signals), 0);
              for (const int signal : {SIGUSR2, SIGUSR1, SIGUSR1}) kill(getpid(), signal);
              std::array<signalfd_siginfo, 3> infos{};
              EXPECT_EQ(read(signals.fd(), infos.data(), sizeof infos), 2 * sizeof infos[0]);
              EXPECT_EQ(infos[0].ssi_signo, SIGUSR1);
              EXPECT_EQ(infos[0].ssi_pid, getpid());
              EXPECT_EQ(infos[1].ssi_signo, SIGUSR2);
            })),
            0);
}

TEST_P(SignalFds, ReportAChildsExit) {
  EXPECT_EQ(waitStatusOf(startChild([] {
              const FileDescriptor signals = blockAndOpen({SIGCHLD});
              const pid_t child = startChild([] { _exit(9); });
              signalfd_siginfo info{};
              EXPECT_EQ(read(signals.fd(), &info, sizeof info), sizeof info);
              EXPECT_EQ(info.ssi_pid, child);
              EXPECT_EQ(info.ssi_code, CLD_EXITED);
              EXPECT_EQ(info.ssi_status, 9);
              waitStatusOf(child);
            })),
            0);
}

}  // namespace
}  // namespace moonquake::lockstep
