#include "harness/lockstep/calls/futex_calls.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/scheduler/scheduler.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

// Processes may map one page at different addresses. A futex may wake spuriously, so it is enough
// to wake whoever waits at the same offset in a page.
bool mayBeSameWord(const void* one, const void* other) {
  return (asWord(one) - asWord(other)) % 4096 == 0;
}

// The kernel takes this advice only for private anonymous memory, such as a heap or a stack, whose
// offsets in a page may be random.
bool mayBeSharedMemory(const void* address) {
  const long page = asWord(address) / 4096 * 4096;
  if (raw(SYS_madvise, page, 4096, MADV_WIPEONFORK) != 0) return true;
  raw(SYS_madvise, page, 4096, MADV_KEEPONFORK);
  return false;
}

const Process* ownerOfMemory(const Process& process) {
  return process.traces_parent ? process.parent : &process;
}

long waitOnFutex(const std::uint32_t* address, bool shared, std::uint32_t expected, Nanos deadline,
                 std::uint32_t bitset) {
  Thread& self = currentThread();
  observeCall();
  std::uint32_t value = 0;
  if (!lockstepCopy(&value, address, sizeof value)) return -EFAULT;
  if (value != expected) return -EAGAIN;
  if (deadline <= machine().now) {
    countPoll(Poll::kEmptyPoll);
    return -ETIMEDOUT;
  }
  if (!hasSignalToTake(self)) {
    self.futex = {address, bitset, shared};
    machine().futex_waiters.push_back(&self);
  }
  const WaitResult result = block(WaitReason::kFutex, deadline);
  if (result == WaitResult::kInterrupted) return deadline == kNever ? kRestartAfterSignal : -EINTR;
  return result == WaitResult::kTimedOut ? -ETIMEDOUT : 0;
}

// pthread_once wakes its futex whether or not it has waiters, and only in the first run of a
// process.
long wakeAndObserve(const void* address, bool shared, int count, std::uint32_t bitset) {
  const long woken = wakeFutex(address, shared, count, bitset);
  if (woken == 0) return 0;
  currentThread().call->observed = true;
  if (!currentThread().in_mutex_call) noteProgress();
  return woken;
}

// The word holds the owner's real id. No thread has a priority to pass on.
long lockInheritingFutex(std::uint32_t* address, bool shared, Nanos deadline) {
  const auto own_id = static_cast<std::uint32_t>(currentThread().real_id);
  while ((*address & FUTEX_TID_MASK) != 0) {
    if ((*address & FUTEX_TID_MASK) == own_id) return -EDEADLK;
    const long result =
        waitOnFutex(address, shared, *address |= FUTEX_WAITERS, deadline, UINT32_MAX);
    if (result != 0 && result != -EAGAIN) return result == -EINTR ? kRestartAfterSignal : result;
  }
  *address = own_id | FUTEX_WAITERS | (*address & FUTEX_OWNER_DIED);
  return 0;
}

long unlockInheritingFutex(std::uint32_t* address, bool shared) {
  if (std::cmp_not_equal(*address & FUTEX_TID_MASK, currentThread().real_id)) return -EPERM;
  *address = 0;
  wakeAndObserve(address, shared, INT_MAX, UINT32_MAX);
  return 0;
}

long futexCall(std::uint32_t* address, int operation, std::uint32_t value, const timespec* timeout,
               void* /*other*/, std::uint32_t third) {
  const bool shared = (operation & FUTEX_PRIVATE_FLAG) == 0;
  const clockid_t clock =
      (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  const int count = static_cast<int>(std::min<std::uint32_t>(value, INT_MAX));
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
      if (timeout != nullptr && !isValid(*timeout)) return -EINVAL;
      return waitOnFutex(address, shared, value, deadlineAfter(timeout), UINT32_MAX);
    case FUTEX_WAIT_BITSET:
      if (timeout != nullptr && !isValid(*timeout)) return -EINVAL;
      return waitOnFutex(address, shared, value,
                         timeout != nullptr ? deadlineAt(clock, *timeout) : kNever, third);
    case FUTEX_WAKE:
      return wakeAndObserve(address, shared, count, UINT32_MAX);
    case FUTEX_WAKE_BITSET:
      return wakeAndObserve(address, shared, count, third);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2: {
      const clockid_t lock_clock =
          (operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI ? CLOCK_REALTIME : clock;
      return lockInheritingFutex(address, shared,
                                 timeout != nullptr ? deadlineAt(lock_clock, *timeout) : kNever);
    }
    case FUTEX_TRYLOCK_PI:
      return (*address & FUTEX_TID_MASK) != 0 ? -EAGAIN
                                              : lockInheritingFutex(address, shared, kNever);
    case FUTEX_UNLOCK_PI:
      return unlockInheritingFutex(address, shared);
    case FUTEX_CMP_REQUEUE:
      if (*address != third) return -EAGAIN;
      [[fallthrough]];
    case FUTEX_REQUEUE:
      return wakeAndObserve(address, shared, INT_MAX, UINT32_MAX);
    default:
      return unsupported((Text() << "futex operation " << (operation & FUTEX_CMD_MASK)).view());
  }
}

}  // namespace

long wakeFutex(const void* address, bool shared, int count, std::uint32_t bitset) {
  auto& waiters = machine().futex_waiters;
  long woken = 0;
  int woken_here = 0;
  for (std::size_t i = 0; i < waiters.size();) {
    Thread& waiter = *waiters[i];
    const bool here = ownerOfMemory(*waiter.process) == ownerOfMemory(currentProcess()) &&
                      waiter.futex.address == address;
    const bool matches = here ? woken_here < count
                              : shared && waiter.futex.shared &&
                                    mayBeSameWord(address, waiter.futex.address) &&
                                    mayBeSharedMemory(address);
    if (!matches || (waiter.futex.bitset & bitset) == 0) {
      ++i;
      continue;
    }
    wake(waiter);
    woken_here += here ? 1 : 0;
    ++woken;
  }
  return std::min<long>(woken, count);
}

void wakeSharedFutexes() {
  for (Thread* waiter : SharedVector<Thread*>(machine().futex_waiters)) {
    if (waiter->futex.shared) wake(*waiter);
  }
}

// The others run once the thread has yielded a few times, which saves most context switches.
long yieldCall() {
  countPoll(Poll::kEmptyPoll);
  return 0;
}

void addFutexCalls(CallTable& table) {
  table.add<futexCall>(SYS_futex);
  table.add<yieldCall>(SYS_sched_yield, Observed::kYes);
}

}  // namespace moonquake::lockstep
