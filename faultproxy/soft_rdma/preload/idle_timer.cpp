// An event loop with no timer still has Asio wake it every five minutes, which in lockstep would
// hide a deadlock of the program. The linker sends this library's calls of timerfd_settime here.
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap_timerfd_settime(int fd, int flags, const itimerspec* value, itimerspec* old) {
  constexpr time_t kIdleSeconds = 300;
  const itimerspec disarmed{};
  const bool idle = flags == 0 && value->it_value.tv_sec == kIdleSeconds;
  return static_cast<int>(syscall(SYS_timerfd_settime, fd, flags, idle ? &disarmed : value, old));
}
