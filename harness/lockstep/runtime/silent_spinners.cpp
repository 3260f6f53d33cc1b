#include "harness/lockstep/runtime/silent_spinners.h"

#include <algorithm>

#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/runtime/idle_loop_check.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

/// Two samples with less CPU time between them may be of a thread that has not run at all.
constexpr Nanos kMinSampleDistance = 30 * kMicrosecond;
constexpr int kRepeatsOfIdleLoop = 3;
/// A thread that computes for this long loses its turn, and the run is inconclusive.
constexpr Nanos kMaxComputeTime = 10 * kSecond;
/// This takes its place once the run no longer repeats.
constexpr Nanos kTimeSlice = 10 * kMillisecond;
/// A check may take more steps the longer the thread has run, so it slows a computation by a part.
constexpr long kMinSteps = 1024;
constexpr Nanos kTimePerStep = 20 * kMicrosecond;
constexpr greg_t kTrapFlag = 0x100;

/// The samples since the thread last entered the scheduler.
struct Samples {
  std::uint64_t runtime_entries = 0;
  Nanos first_cpu_time = 0;
  Nanos last_cpu_time = 0;
  std::size_t count = 0;
  int repeats = 0;
  /// How long the thread must have run before its loop is checked again.
  Nanos next_check = 0;
  bool checking = false;
  bool stepped = false;
  std::array<std::uint64_t, 256> hashes{};
};
constinit Samples samples;
constinit IdleLoopCheck idle_loop_check;

void passOver() {
  machine().has_silent_spinner = true;
  withinRuntime([] { countPoll(Poll::kLoop); });
}

void preempt(Nanos time_used) {
  withinRuntime([time_used] {
    if (!std::exchange(machine().preempts_anywhere, true)) {
      unsupported(
          "a thread that ran for 10 s without a call; if it waits for another thread, "
          "instrument it with -fsanitize=thread and libmoonquake_tsan.so");
    }
    block(WaitReason::kSleep, machine().now + time_used);
  });
}

}  // namespace

void onSampleRequest(ucontext_t& context) {
  Machine& m = machine();
  if (!local_state.active || m.current->real_id != raw(SYS_gettid) || !inProgram()) return;
  if (m.has_signals_from_outside) return withinRuntime(onSignalsFromOutside);
  timespec time{};
  raw(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  const Nanos cpu_time = toNanos(time);
  if (samples.runtime_entries != m.runtime_entries) samples = {m.runtime_entries, cpu_time};
  if (cpu_time - std::exchange(samples.last_cpu_time, cpu_time) < kMinSampleDistance) return;
  const Nanos time_used = cpu_time - samples.first_cpu_time;
  const Nanos limit = m.preempts_anywhere ? kTimeSlice : kMaxComputeTime;
  if (time_used > limit) return preempt(limit);
  // A check that is under way has made steps since the last sample.
  if (std::exchange(samples.stepped, false)) return;

  const std::uint64_t hash = hashRegisters(context);
  if (std::ranges::count(samples.hashes, hash) > 0) ++samples.repeats;
  samples.hashes[samples.count++ % samples.hashes.size()] = hash;
  if (samples.repeats < kRepeatsOfIdleLoop || time_used < samples.next_check) return;
  // A debugger would take the traps for its own.
  if (m.stop.reached) return passOver();
  samples.next_check = 2 * time_used;
  idle_loop_check.start(context, kMinSteps + time_used / kTimePerStep);
  samples.checking = true;
  context.uc_mcontext.gregs[REG_EFL] |= kTrapFlag;
}

void onSingleStep(ucontext_t& context) {
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags &= ~kTrapFlag;
  // The flag outlives a check if the thread has made a call meanwhile.
  if (!inProgram() || samples.runtime_entries != machine().runtime_entries || !samples.checking)
    return;
  samples.stepped = true;
  switch (idle_loop_check.step(context)) {
    case IdleLoopCheck::Result::kUndecided:
      flags |= kTrapFlag;
      break;
    case IdleLoopCheck::Result::kIdle:
      passOver();
      break;
    case IdleLoopCheck::Result::kBusy:
      samples.checking = false;
      break;
  }
}

}  // namespace moonquake::lockstep
