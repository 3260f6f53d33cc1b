#include "harness/lockstep/runtime/silent_spinners.h"

#include <algorithm>

#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

/// Two samples with less CPU time between them may be of a thread that has not run at all.
constexpr Nanos kMinSampleDistance = 30 * kMicrosecond;
constexpr int kRepeatsOfIdleLoop = 3;
/// A thread that computes for this long loses its turn even if its registers never repeat.
constexpr Nanos kMaxComputeTime = 10 * kSecond;

/// The samples since the thread last entered the scheduler.
struct Samples {
  std::uint64_t runtime_entries = 0;
  Nanos first_cpu_time = 0;
  Nanos last_cpu_time = 0;
  std::size_t count = 0;
  int repeats = 0;
  std::array<std::uint64_t, 256> hashes{};
};
constinit Samples samples;

std::uint64_t hashRegisters(const ucontext_t& context) {
  std::uint64_t hash = 0;
  for (int i = REG_R8; i <= REG_RIP; ++i) hash = Random(hash + context.uc_mcontext.gregs[i]).next();
  return hash;
}

}  // namespace

void onSampleRequest(const ucontext_t& context) {
  Machine& m = machine();
  if (!local_state.active || m.current->real_id != raw(SYS_gettid) || !inProgram()) return;
  if (m.has_signals_from_outside) return withinRuntime(onSignalsFromOutside);
  timespec time{};
  raw(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  const Nanos cpu_time = toNanos(time);
  if (samples.runtime_entries != m.runtime_entries) samples = {m.runtime_entries, cpu_time};
  if (cpu_time - std::exchange(samples.last_cpu_time, cpu_time) < kMinSampleDistance) return;

  const std::uint64_t hash = hashRegisters(context);
  if (std::ranges::count(samples.hashes, hash) > 0) ++samples.repeats;
  samples.hashes[samples.count++ % samples.hashes.size()] = hash;
  if (samples.repeats >= kRepeatsOfIdleLoop) {
    m.has_silent_spinner = true;
    withinRuntime([] { countPoll(Poll::kLoop); });
  } else if (cpu_time - samples.first_cpu_time > kMaxComputeTime) {
    withinRuntime([&] {
      unsupported("a thread that ran for 10 s without a call");
      block(WaitReason::kSleep, m.now + kMaxComputeTime);
    });
  }
}

}  // namespace moonquake::lockstep
