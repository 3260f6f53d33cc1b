#include "harness/lockstep/calls/posix_timer_calls.h"

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {

struct PosixTimer {
  Process* process = nullptr;
  clockid_t clock = 0;
  int signal = 0;  ///< It is 0 for a timer that is only read.
  int thread_id = 0;
  long value = 0;
  Nanos interval = 0;
  int overruns = 0;
  Timer timer{Timer::Kind::kPosix, this};
};

namespace {

PosixTimer* findPosixTimer(unsigned id) {
  const auto& timers = currentProcess().posix_timers;
  return id < timers.size() ? timers[id] : nullptr;
}

void destroyPosixTimer(PosixTimer*& timer) {
  if (timer == nullptr) return;
  cancel(timer->timer);
  destroyShared(std::exchange(timer, nullptr));
}

long createPosixTimer(clockid_t clock, const sigevent* event, int* id) {
  if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)
    return unsupported("a timer on CPU time");
  Process& process = currentProcess();
  const int next_id = static_cast<int>(process.posix_timers.size());
  int signal = SIGALRM;
  int thread_id = 0;
  if (event != nullptr) {
    const bool silent = event->sigev_notify == SIGEV_NONE;
    signal = silent ? 0 : event->sigev_signo;
    if (!silent && (signal < 1 || signal >= NSIG)) return -EINVAL;
    if (event->sigev_notify == SIGEV_THREAD_ID) {
      const Thread* thread = findThread(event->_sigev_un._tid);
      if (thread == nullptr || thread->process != &process) return -EINVAL;
      thread_id = thread->id;
    }
  }
  const long value = event != nullptr ? asWord(event->sigev_value.sival_ptr) : next_id;
  process.posix_timers.push_back(makeShared<PosixTimer>(&process, clock, signal, thread_id, value));
  *id = next_id;
  return 0;
}

long getPosixTimer(int id, itimerspec* value) {
  const PosixTimer* posix = findPosixTimer(id);
  if (posix == nullptr) return -EINVAL;
  const Nanos left = posix->timer.entry ? std::max(posix->timer.deadline() - machine().now, 1L) : 0;
  if (value != nullptr) *value = {toTimespec(posix->interval), toTimespec(left)};
  return 0;
}

long setPosixTimer(int id, int flags, const itimerspec* value, itimerspec* old) {
  if (value == nullptr || !isValid(value->it_value) || !isValid(value->it_interval)) return -EINVAL;
  if (const long error = getPosixTimer(id, old)) return error;
  PosixTimer& posix = *findPosixTimer(id);
  posix.interval = toNanos(value->it_interval);
  const Nanos deadline = (flags & TIMER_ABSTIME) != 0 ? deadlineAt(posix.clock, value->it_value)
                                                      : deadlineAfter(&value->it_value);
  arm(posix.timer, toNanos(value->it_value) == 0 ? kNever : std::max(deadline, machine().now));
  return 0;
}

long getOverruns(int id) {
  const PosixTimer* posix = findPosixTimer(id);
  return posix != nullptr ? posix->overruns : -EINVAL;
}

long deletePosixTimer(int id) {
  if (findPosixTimer(id) == nullptr) return -EINVAL;
  destroyPosixTimer(currentProcess().posix_timers[id]);
  return 0;
}

}  // namespace

void onPosixTimerExpired(PosixTimer& posix) {
  if (posix.interval > 0) arm(posix.timer, deadlineAfter(posix.interval));
  Thread* thread = posix.thread_id != 0 ? findThread(posix.thread_id) : nullptr;
  if (posix.signal == 0 || (posix.thread_id != 0 && thread == nullptr)) return;
  const PendingSignals& pending = thread != nullptr ? thread->pending : posix.process->pending;
  posix.overruns = (pending.set & signalBit(posix.signal)) != 0 ? posix.overruns + 1 : 0;
  sendSignal(*posix.process, thread, posix.signal, {.code = SI_TIMER, .value = posix.value});
}

void deletePosixTimers(Process& process) {
  for (PosixTimer*& timer : process.posix_timers) destroyPosixTimer(timer);
  process.posix_timers.clear();
}

void addPosixTimerCalls(CallTable& table) {
  table.add<createPosixTimer>(SYS_timer_create);
  table.add<getPosixTimer>(SYS_timer_gettime);
  table.add<setPosixTimer>(SYS_timer_settime, Observed::kYes);
  table.add<getOverruns>(SYS_timer_getoverrun);
  table.add<deletePosixTimer>(SYS_timer_delete);
}

}  // namespace moonquake::lockstep
