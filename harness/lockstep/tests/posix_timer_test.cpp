#include <chrono>
#include <csignal>
#include <ctime>

#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {
namespace {

MOONQUAKE_ON_BOTH_KERNELS(PosixTimers);

sigset_t blockOnly(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  return set;
}

TEST_P(PosixTimers, APeriodicTimerSendsItsValueUntilItIsDeleted) {
  const pid_t child = startChild([] {
    const sigset_t set = blockOnly(SIGUSR1);
    sigevent event{
        .sigev_value = {.sival_int = 42}, .sigev_signo = SIGUSR1, .sigev_notify = SIGEV_SIGNAL};
    timer_t timer{};
    ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    const itimerspec period{{0, 2'000'000}, {0, 2'000'000}};
    const auto start = std::chrono::steady_clock::now();
    ASSERT_EQ(timer_settime(timer, 0, &period, nullptr), 0);
    for (int i = 0; i < 3; ++i) {
      siginfo_t info{};
      ASSERT_EQ(sigwaitinfo(&set, &info), SIGUSR1);
      EXPECT_EQ(info.si_code, SI_TIMER);
      EXPECT_EQ(info.si_int, 42);
    }
    EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(6));
    EXPECT_EQ(timer_delete(timer), 0);
    EXPECT_EQ(resultOf(timer_settime(timer, 0, &period, nullptr)), -EINVAL);
  });
  EXPECT_EQ(waitStatusOf(child), 0);
}

TEST_P(PosixTimers, SigqueueSendsItsValue) {
  const pid_t child = startChild([] {
    const sigset_t set = blockOnly(SIGUSR2);
    ASSERT_EQ(sigqueue(getpid(), SIGUSR2, {.sival_int = 7}), 0);
    siginfo_t info{};
    ASSERT_EQ(sigwaitinfo(&set, &info), SIGUSR2);
    EXPECT_EQ(info.si_code, SI_QUEUE);
    EXPECT_EQ(info.si_int, 7);
  });
  EXPECT_EQ(waitStatusOf(child), 0);
}

}  // namespace
}  // namespace moonquake::lockstep
