#include "harness/lockstep/scheduler/scheduler.h"

#include <linux/futex.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/scheduler/spinning.h"
#include "harness/lockstep/scheduler/strategy.h"

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kMaxUnsupportedNotes = 8;

std::uint64_t combine(std::uint64_t hash, std::uint64_t value) {
  return Random(hash ^ value).next();
}

void expireTimers() {
  Machine& m = machine();
  while (!m.timers.empty() && m.timers.begin()->first <= m.now) {
    Timer& timer = *m.timers.begin()->second;
    cancel(timer);
    if (timer.kind == Timer::Kind::kTimeout) {
      wake(*static_cast<Thread*>(timer.owner), WaitResult::kTimedOut);
    } else {
      onTimerExpired(timer);
    }
  }
}

void makeRunnable(Thread& thread) {
  thread.runnable_since = machine().now;
  machine().runnable.push_back(&thread);
}

/// The current thread has joined the runnable ones, or has blocked.
void reschedule() {
  Thread& self = currentThread();
  Thread& next = chooseNext();
  if (&next == &self) return;
  ++machine().context_switches;
  self.parked.store(1, std::memory_order_relaxed);
  unpark(next);
  awaitTurn(self);
}

}  // namespace

void arm(Timer& timer, Nanos deadline) {
  cancel(timer);
  if (deadline == kNever) return;
  timer.entry = machine().timers.emplace(deadline, &timer);
}

void cancel(Timer& timer) {
  if (!timer.entry) return;
  machine().timers.erase(*std::exchange(timer.entry, std::nullopt));
}

void spend(Nanos time) {
  if (currentThread().unobserved_depth > 0) return;
  machine().now += time;
  expireTimers();
}

void switchPoint(std::uintptr_t site) {
  Thread& self = currentThread();
  if (self.unobserved_depth > 0) return;
  const std::int64_t priority = self.priority;
  if (const Nanos delay = considerPreemption(self, site); delay > 0) {
    block(WaitReason::kDescheduled, machine().now + delay);
  } else if (self.priority != priority || anyThreadStarves() || self.process->stopped) {
    makeRunnable(self);
    reschedule();
  }
}

void yieldTurn() {
  Thread& self = currentThread();
  if (self.unobserved_depth > 0) return;
  demote(self);
  makeRunnable(self);
  reschedule();
}

bool hasSignalToTake(const Thread& thread) {
  const SignalSet pending = thread.pending.set | thread.process->pending.set;
  return (pending & ~thread.blocked_signals) != 0 || thread.stack_requester != nullptr;
}

WaitResult block(WaitReason reason, Nanos deadline) {
  Thread& self = currentThread();
  if (reason != WaitReason::kDescheduled && hasSignalToTake(self)) return WaitResult::kInterrupted;
  if (deadline <= machine().now) return WaitResult::kTimedOut;
  const Nanos start = machine().now;
  announceProgress(self);
  if (reason != WaitReason::kDescheduled && !self.in_mutex_call) self.released_locks = {};
  self.waiting = reason;
  arm(self.timeout, deadline);
  reschedule();
  onWaitEnded(self, reason, machine().now - start);
  return self.wait_result;
}

void wake(Thread& thread, WaitResult result) {
  if (thread.waiting == WaitReason::kNone) return;
  if (thread.waiting == WaitReason::kFutex) std::erase(machine().futex_waiters, &thread);
  if (thread.waiting == WaitReason::kSpinning) std::erase(thread.process->spinners, &thread);
  thread.waiting = WaitReason::kNone;
  thread.wait_result = result;
  cancel(thread.timeout);
  drawPriority(thread);
  makeRunnable(thread);
}

void seedThread(Thread& thread, std::uint64_t seed) {
  Random streams(seed);
  thread.schedule_random = Random(streams.next());
  thread.program_random = Random(streams.next());
  thread.children_started = 0;
  drawPriority(thread);
}

Thread& addThread(Process& process) {
  Machine& m = machine();
  Thread& thread = *process.threads.emplace_back(makeShared<Thread>());
  thread.process = &process;
  thread.idle_since = m.now;
  thread.id = process.threads.size() == 1 ? process.id : m.next_id++;
  if (m.current == nullptr) {
    seedThread(thread, m.seed);
    return *(m.current = &thread);
  }
  thread.blocked_signals = m.current->blocked_signals;
  seedThread(thread, combine(m.current->schedule_random.seed(), ++m.current->children_started));
  makeRunnable(thread);
  return thread;
}

void removeThread(Thread& thread) {
  wake(thread);
  std::erase(machine().runnable, &thread);
  std::erase(thread.process->threads, &thread);
}

Thread& chooseNext() {
  Machine& m = machine();
  for (;;) {
    if (m.has_signals_from_outside.load(std::memory_order_relaxed)) onSignalsFromOutside();
    if (const auto next = pickRunnable(); next != m.runnable.end()) {
      m.current = *next;
      m.runnable.erase(next);
      return *m.current;
    }
    if (m.timers.size() == (m.time_limit.entry ? 1 : 0)) {
      onDeadlock();
      continue;
    }
    m.now = std::max(m.now, m.timers.begin()->first);
    expireTimers();
  }
}

void unpark(Thread& thread) {
  thread.parked.store(0, std::memory_order_release);
  raw(SYS_futex, &thread.parked, FUTEX_WAKE, 1);
}

void awaitTurn(Thread& thread) {
  while (thread.parked.load(std::memory_order_acquire) != 0)
    raw(SYS_futex, &thread.parked, FUTEX_WAIT, 1, nullptr);
  if (machine().dying_process != 0) awaitDeath(std::exchange(machine().dying_process, 0));
}

void awaitDeath(int real_id) {
  pollfd death{static_cast<int>(raw(SYS_pidfd_open, real_id, 0)), POLLIN};
  if (death.fd < 0) return;
  while (raw(SYS_poll, &death, 1, -1) == -EINTR) {
  }
  raw(SYS_close, death.fd);
}

void record(std::string_view call, long result) {
  Machine& m = machine();
  if (m.current->unobserved_depth > 0) return;
  // Other results include descriptors and the lengths of paths, which differ between replays.
  const long error = std::min(result, 0L);
  std::uint64_t name = 0;
  for (const char letter : call) name = name * 31 + letter;
  m.hash = combine(m.hash + name, (m.now << 24) + (std::int64_t{m.current->id} << 8) + error);
  ++m.calls;
  if (!m.traces) return;
  Text line;
  // The time has nine decimals, as in the simulator's trace.
  Text<20> fraction;
  fraction << kSecond + m.now % kSecond;
  line << m.now / kSecond << "." << fraction.view().substr(1) << " " << m.current->process->id
       << " " << m.current->id << " " << call;
  if (error != 0) line << " errno " << -error;
  for (std::string_view rest = (line << "\n").view(); !rest.empty() && m.trace_error == 0;) {
    const long written = raw(SYS_write, kTraceFd, rest.data(), rest.size());
    if (written < 0) m.trace_error = static_cast<int>(-written);
    rest.remove_prefix(std::max(written, 0L));
  }
}

long unsupported(std::string_view what) {
  auto& notes = machine().unsupported;
  if (notes.size() < kMaxUnsupportedNotes && std::ranges::count(notes, what, &Text<>::view) == 0)
    notes.emplace_back() << what;
  return -ENOSYS;
}

}  // namespace moonquake::lockstep
