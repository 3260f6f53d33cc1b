#include "harness/lockstep/scheduler/spinning.h"

#include <algorithm>

#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

/// A spinner is passed over for this long at first, and again after each time that it is woken.
constexpr Nanos kMinBackoff = 16 * kMicrosecond;
constexpr int kBackoffGrowth = 4;
/// The limit is a part of the time since the thread last achieved something, within these bounds.
constexpr int kLatenessDivisor = 16;
constexpr Nanos kLowestBackoffLimit = kMillisecond;
constexpr Nanos kHighestBackoffLimit = 32 * kMillisecond;
/// A wait that times out within this is one round of a polling loop.
constexpr Nanos kShortWait = 2 * kMillisecond;

// With long delays a spinner's lateness does not matter, and its polls would be half of all calls.
int weightOf(Poll poll) {
  const bool hastens = poll == Poll::kEmptyPoll && machine().strategy.long_delays;
  return static_cast<int>(poll) * (hastens ? 4 : 1);
}

void resetBackoff(Thread& thread) {
  thread.idle_polls = 0;
  thread.backoff = 0;
  thread.idle_since = machine().now;
}

}  // namespace

void countPoll(Poll poll) {
  Thread& self = currentThread();
  if (self.unobserved_depth > 0) return;
  self.idle_polls += weightOf(poll);
  // In a loop that both polls and reads the clock, the poll must be the one to reach the threshold.
  const int margin = poll == Poll::kClockRead ? weightOf(Poll::kEmptyPoll) : 0;
  if (self.idle_polls < static_cast<int>(Poll::kLoop) + margin) return;

  const Nanos now = machine().now;
  // A thread that only reads the clock may be working through a long queue.
  const Nanos idle_time = poll == Poll::kClockRead ? 0 : now - self.idle_since;
  const Nanos limit =
      std::clamp(idle_time / kLatenessDivisor, kLowestBackoffLimit, kHighestBackoffLimit);
  self.backoff = std::clamp(kBackoffGrowth * self.backoff, kMinBackoff, limit);
  // A loop that sleeps needs no more than one round to see whether anything has changed.
  self.idle_polls =
      poll == Poll::kShortSleep ? static_cast<int>(Poll::kLoop) - static_cast<int>(poll) : 0;
  if (hasSignalToTake(self)) return;
  announceProgress(self);
  self.process->spinners.push_back(&self);
  block(WaitReason::kSpinning, now + self.backoff);
}

void noteProgress() {
  Thread& self = currentThread();
  if (self.unobserved_depth > 0) return;
  resetBackoff(self);
  self.made_progress = true;
}

void wakeSpinners(Process& process) {
  while (!process.spinners.empty()) wake(*process.spinners.front());
}

void announceProgress(Thread& thread) {
  if (std::exchange(thread.made_progress, false)) wakeSpinners(*thread.process);
}

void onWaitEnded(Thread& thread, WaitReason reason, Nanos waited) {
  // Two pollers that contend for a mutex would keep each other awake.
  if (reason == WaitReason::kDescheduled || thread.in_mutex_call) return;
  const bool timed_out = thread.wait_result == WaitResult::kTimedOut;
  if (reason == WaitReason::kSpinning) {
    if (!timed_out) thread.backoff = 0;
  } else if (!timed_out) {
    noteProgress();
  } else if (waited <= kShortWait) {
    countPoll(Poll::kShortSleep);
    thread.wait_result = WaitResult::kTimedOut;
  } else {
    resetBackoff(thread);
  }
}

}  // namespace moonquake::lockstep
