#include "harness/lockstep/calls/clock_calls.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

constexpr Nanos kClockReadTime = 40;
constexpr Nanos kUptimeAtStart = 1000 * kSecond;
constexpr Nanos kDateAtStart = 1'767'225'600 * kSecond;  // 2026-01-01, 00:00 UTC

Nanos epochOf(clockid_t clock) {
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI)
    return kDateAtStart;
  const bool counts_cpu_time =
      clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
  return counts_cpu_time ? 0 : kUptimeAtStart;
}

timeval toTimeval(Nanos time) { return {time / kSecond, time % kSecond / kMicrosecond}; }
Nanos nanosOf(const timeval& time) { return time.tv_sec * kSecond + time.tv_usec * kMicrosecond; }

long clockGetres(clockid_t /*clock*/, timespec* resolution) {
  if (resolution != nullptr) *resolution = {0, 1};
  return 0;
}

long clockNanosleep(clockid_t clock, int flags, const timespec* time, timespec* left) {
  if (time == nullptr) return -EFAULT;
  if (!isValid(*time)) return -EINVAL;
  const bool absolute = (flags & TIMER_ABSTIME) != 0;
  const Nanos deadline = absolute ? deadlineAt(clock, *time) : deadlineAfter(time);
  if (deadline <= machine().now) countPoll(Poll::kEmptyPoll);
  if (block(WaitReason::kSleep, deadline) == WaitResult::kTimedOut) return 0;
  if (left != nullptr && !absolute) *left = toTimespec(std::max(deadline - machine().now, 0L));
  return -EINTR;
}

long sleepFor(const timespec* time, timespec* left) {
  return clockNanosleep(CLOCK_MONOTONIC, 0, time, left);
}

long getIntervalTimer(int which, itimerval* value) {
  if (which != ITIMER_REAL) return unsupported("an interval timer on CPU time");
  const Process& process = currentProcess();
  const Nanos left = process.alarm.entry ? process.alarm.deadline() - machine().now : 0;
  if (value != nullptr) *value = {toTimeval(process.alarm_interval), toTimeval(left)};
  return 0;
}

long setIntervalTimer(int which, const itimerval* value, itimerval* old) {
  if (const long error = getIntervalTimer(which, old)) return error;
  Process& process = currentProcess();
  const Nanos first = value != nullptr ? nanosOf(value->it_value) : 0;
  process.alarm_interval = first > 0 ? nanosOf(value->it_interval) : 0;
  arm(process.alarm, first > 0 ? deadlineAfter(first) : kNever);
  return 0;
}

long setAlarm(unsigned seconds) {
  const itimerval value{.it_value = {seconds, 0}};
  itimerval old{};
  setIntervalTimer(ITIMER_REAL, &value, &old);
  return old.it_value.tv_sec + (old.it_value.tv_usec > 0 ? 1 : 0);
}

long getResourceUsage(int /*who*/, rusage* usage) {
  *usage = {.ru_utime = toTimeval(readClock(CLOCK_PROCESS_CPUTIME_ID))};
  return 0;
}

long getTimes(tms* usage) {
  const clock_t ticks = readClock(CLOCK_PROCESS_CPUTIME_ID) / (10 * kMillisecond);
  if (usage != nullptr) *usage = {.tms_utime = ticks};
  return ticks;
}

}  // namespace

Nanos toNanos(const timespec& time) {
  return time.tv_sec >= kNever / kSecond ? kNever : time.tv_sec * kSecond + time.tv_nsec;
}

timespec toTimespec(Nanos time) { return {time / kSecond, time % kSecond}; }

bool isValid(const timespec& time) {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < kSecond;
}

// A wait of decades is how programs say "for ever", and must not hide a deadlock.
Nanos deadlineAfter(Nanos timeout) {
  constexpr Nanos kTenYears = kSecond * 3600 * 24 * 3650;
  return timeout > kTenYears ? kNever : machine().now + timeout;
}

Nanos deadlineAfter(const timespec* timeout) {
  return timeout != nullptr ? deadlineAfter(toNanos(*timeout)) : kNever;
}

Nanos deadlineAt(clockid_t clock, const timespec& time) {
  return deadlineAfter(toNanos(time) - epochOf(clock) - machine().now);
}

Nanos readClock(clockid_t clock) {
  spend(kClockReadTime);
  countPoll(Poll::kClockRead);
  return epochOf(clock) + machine().now;
}

long clockGettime(clockid_t clock, timespec* time) {
  if (time == nullptr) return -EFAULT;
  *time = toTimespec(readClock(clock));
  return 0;
}

long getTimeOfDay(timeval* time) {
  if (time != nullptr) *time = toTimeval(readClock(CLOCK_REALTIME));
  return 0;
}

long timeInSeconds(time_t* seconds) {
  const time_t now = readClock(CLOCK_REALTIME) / kSecond;
  if (seconds != nullptr) *seconds = now;
  return now;
}

void addClockCalls(CallTable& table) {
  table.add<clockGettime>(SYS_clock_gettime);
  table.add<getTimeOfDay>(SYS_gettimeofday);
  table.add<timeInSeconds>(SYS_time);
  table.add<clockGetres>(SYS_clock_getres);
  table.add<getResourceUsage>(SYS_getrusage);
  table.add<getTimes>(SYS_times);
  table.add<clockNanosleep>(SYS_clock_nanosleep, Observed::kYes);
  table.add<sleepFor>(SYS_nanosleep, Observed::kYes);
  table.add<getIntervalTimer>(SYS_getitimer);
  table.add<setIntervalTimer>(SYS_setitimer, Observed::kYes);
  table.add<setAlarm>(SYS_alarm, Observed::kYes);
}

}  // namespace moonquake::lockstep
