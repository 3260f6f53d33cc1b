// Makes the memory accesses of instrumented code switch points, and lets time pass while such code
// spins. An access takes no virtual time.
#include "harness/lockstep/runtime/freed_memory.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/scheduler/spinning.h"
#include "harness/lockstep/scheduler/strategy.h"
#include "harness/lockstep/tsan/access_hook.h"

namespace moonquake::lockstep {
namespace {

/// A thread is taken to spin once its accesses weigh this much while the clock stands still. Each
/// weighs at least 1, for the loops that wait on a volatile.
constexpr std::uint32_t kSpinWeight = 1 << 20;
constexpr std::uint32_t kAtomicReadWeight = 1 << 11;
/// A loop that also writes to memory is more likely to be at work.
constexpr std::uint32_t kAtomicReadAfterWriteWeight = 1 << 4;
constexpr std::uintptr_t kMaxStackBytes = 8 << 20;

/// glibc puts a thread's control block above its stack and its thread-local variables. The main
/// thread's stack lies above all else.
bool isOnOwnStack(std::uintptr_t address) {
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const auto control_block = reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
  return address - frame < std::min(control_block - frame, kMaxStackBytes);
}

bool isSpinning(Thread& self, std::uintptr_t address, Access access) {
  auto& recent = self.recent_accesses;
  if (recent.time != machine().now) recent = {.time = machine().now};
  if (access == Access::kAtomicRead) {
    recent.weight +=
        std::exchange(recent.wrote, false) ? kAtomicReadAfterWriteWeight : kAtomicReadWeight;
    return recent.weight >= kSpinWeight;
  }
  recent.wrote |= access != Access::kRead && !isOnOwnStack(address);
  // If the loop reads an atomic, it is passed over there, where a change shows.
  return ++recent.weight >= 2 * kSpinWeight;
}

void passOverSpinner(const volatile void* address) {
  const auto first_byte = [address] {
    char byte = 0;
    lockstepCopy(&byte, const_cast<const void*>(address), 1);
    return byte;
  };
  const char before = first_byte();
  currentThread().recent_accesses.weight = 0;
  countPoll(Poll::kLoop);
  // Otherwise threads that only talk through atomics would back off for longer and longer.
  if (first_byte() != before) noteProgress();
}

Exposure exposureOf(Thread& self, std::uintptr_t address, Access access) {
  const bool atomic = access == Access::kAtomicRead || access == Access::kAtomicWrite;
  if (isOnOwnStack(address)) return atomic ? Exposure::kFull : Exposure::kNone;
  const Sharing sharing = self.process->shadow_memory.touch(
      address, self.id, access == Access::kWrite || access == Access::kAtomicWrite);
  // An atomic may be shared with another process, which the shadow memory would not show.
  if (atomic) return Exposure::kFull;
  if (sharing == Sharing::kExclusive) return Exposure::kOneThread;
  return sharing == Sharing::kShared || self.locks_held > 0 ? Exposure::kSlight : Exposure::kFull;
}

/// Returns whether the memory may have been freed, before or meanwhile.
bool considerSwitch(Thread& self, std::uintptr_t address, Access access, std::uintptr_t site) {
  const Exposure exposure = exposureOf(self, address, access);
  if (exposure == Exposure::kNone) return false;
  const std::optional<Nanos> delay = considerAccess(self, site, exposure);
  if (!delay) return exposure != Exposure::kOneThread;
  if (*delay > 0) {
    block(WaitReason::kDescheduled, machine().now + *delay);
  } else {
    yieldTurn();
  }
  return true;
}

}  // namespace
}  // namespace moonquake::lockstep

// The first process is left alone. It is the harness, and the monitor shares its memory and may run
// an inline function whose instrumented copy the linker has kept.
void moonquakeBeforeAccess(const volatile void* address, moonquake::lockstep::Access access,
                           const void* site) {
  using namespace moonquake::lockstep;
  if (local_state.process_id == kFirstId || !inProgram()) return;
  Thread& self = currentThread();
  if (self.unobserved_depth > 0) return;
  const auto location = reinterpret_cast<std::uintptr_t>(address);
  bool may_be_freed = false;
  withinRuntime([&] {
    if (isSpinning(self, location, access)) {
      passOverSpinner(address);
    } else if (self.initializer_depth <= 0) {
      may_be_freed = considerSwitch(self, location, access, reinterpret_cast<std::uintptr_t>(site));
    }
  });
  if (may_be_freed) checkNotFreed(address);
}
