#include "harness/lockstep/runtime/replacements.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>

#include "harness/lockstep/calls/futex_calls.h"
#include "harness/lockstep/calls/host_calls.h"
#include "harness/lockstep/runtime/freed_memory.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/scheduler/spinning.h"
#include "harness/lockstep/scheduler/strategy.h"

namespace moonquake::lockstep {
namespace {

constexpr Nanos kLockTime = 20;

/// It is looked up on the first call, which may come before any constructor has run.
template <typename Function>
class Original {
 public:
  constexpr explicit Original(const char* name) : name_(name) {}

  template <typename... Args>
  int operator()(Args... args) {
    if (address_ == nullptr) address_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    return address_(args...);
  }

 private:
  const char* name_;
  Function* address_ = nullptr;
};

using Mutex = pthread_mutex_t;
using Condition = pthread_cond_t;
constinit Original<int(Mutex*)> mutex_lock("pthread_mutex_lock");
constinit Original<int(Mutex*)> mutex_trylock("pthread_mutex_trylock");
constinit Original<int(Mutex*)> mutex_unlock("pthread_mutex_unlock");
constinit Original<int(pthread_rwlock_t*)> rwlock_rdlock("pthread_rwlock_rdlock");
constinit Original<int(pthread_rwlock_t*)> rwlock_wrlock("pthread_rwlock_wrlock");
constinit Original<int(pthread_rwlock_t*)> rwlock_unlock("pthread_rwlock_unlock");
constinit Original<int(Condition*, Mutex*)> cond_wait("pthread_cond_wait");
constinit Original<int(Condition*, Mutex*, const timespec*)> cond_timedwait(
    "pthread_cond_timedwait");
constinit Original<int(Condition*, Mutex*, clockid_t, const timespec*)> cond_clockwait(
    "pthread_cond_clockwait");
constinit Original<int(Condition*)> cond_signal("pthread_cond_signal");
constinit Original<int(Condition*)> cond_broadcast("pthread_cond_broadcast");

template <typename Function, typename Lock>
int callAsMutex(Function& function, Lock* lock) {
  if (!inProgram()) return function(lock);
  currentThread().in_mutex_call = true;
  const int result = function(lock);
  currentThread().in_mutex_call = false;
  return result;
}

void countFailedTry() {
  if (inProgram()) withinRuntime([] { countPoll(Poll::kEmptyPoll); });
}

// These are glibc's marks of an object that processes share.
bool isProcessShared(const Mutex* mutex) { return (mutex->__data.__kind & 128) != 0; }
bool isProcessShared(const pthread_rwlock_t* lock) { return lock->__data.__shared != 0; }
bool isProcessShared(const Condition* condition) { return (condition->__data.__wrefs & 1) != 0; }

// A lock that no other thread can see is no switch point. An interpreter takes its own for each
// file that it looks at as it starts, and a new file in the folder must not change the run.
template <typename Lock>
bool othersMayUse(const Lock* lock) {
  return inProgram() && (currentProcess().threads.size() > 1 || isProcessShared(lock));
}

void noteContention(const Mutex* mutex) {
  const int owner = mutex->__data.__owner;
  if (owner == 0 || !inProgram()) return;
  withinRuntime([owner] {
    for (Thread* thread : currentProcess().threads) {
      if (thread->real_id == owner && thread != &currentThread()) onLockContended(*thread);
    }
  });
}

// glibc does not record who the readers are.
void noteContention(const pthread_rwlock_t* /*lock*/) {}

// The lock may have been taken in a way that is not counted.
void countUnlock(Thread& thread, const void* lock) {
  std::shift_right(thread.released_locks.begin(), thread.released_locks.end(), 1);
  thread.released_locks.front() = lock;
  thread.locks_held = std::max(thread.locks_held - 1, 0);
  if (thread.locks_held == 0) thread.blocks_another = false;
}

template <typename Function, typename Lock>
int acquire(const void* site, Function& function, Lock* lock) {
  if (othersMayUse(lock)) {
    currentThread().relocks = std::ranges::count(currentThread().released_locks, lock) > 0;
    switchPointAt(site);
  }
  checkNotFreed(lock);
  noteContention(lock);
  const int error = callAsMutex(function, lock);
  if (error == 0 && inProgram()) ++currentThread().locks_held;
  return error;
}

template <typename Function, typename Lock>
int releaseLock(const void* site, Function& function, Lock* lock) {
  const bool switches = othersMayUse(lock);
  checkNotFreed(lock);
  const int result = callAsMutex(function, lock);
  if (inProgram()) countUnlock(currentThread(), lock);
  if (switches) switchPointAt(site);
  return result;
}

template <typename Function>
int notifyCondition(const void* site, Function& function, Condition* condition) {
  const bool switches = othersMayUse(condition);
  checkNotFreed(condition);
  const int result = function(condition);
  if (switches) switchPointAt(site);
  return result;
}

}  // namespace

void switchPointAt(const void* site) {
  if (!inProgram() || currentThread().initializer_depth > 0) return;
  withinRuntime([site] {
    spend(kLockTime);
    switchPoint(reinterpret_cast<std::uintptr_t>(site));
  });
}

// These have C names, so that the preloaded library can export each under its symbol.
extern "C" {

int lockMutex(Mutex* mutex) { return acquire(__builtin_return_address(0), mutex_lock, mutex); }

int tryLockMutex(Mutex* mutex) {
  const int error = acquire(__builtin_return_address(0), mutex_trylock, mutex);
  if (error != 0) countFailedTry();
  return error;
}

int unlockMutex(Mutex* mutex) {
  return releaseLock(__builtin_return_address(0), mutex_unlock, mutex);
}

int lockForReading(pthread_rwlock_t* lock) {
  return acquire(__builtin_return_address(0), rwlock_rdlock, lock);
}

int lockForWriting(pthread_rwlock_t* lock) {
  return acquire(__builtin_return_address(0), rwlock_wrlock, lock);
}

int unlockRwlock(pthread_rwlock_t* lock) {
  return releaseLock(__builtin_return_address(0), rwlock_unlock, lock);
}

int waitOnCondition(Condition* condition, Mutex* mutex) {
  switchPointAt(__builtin_return_address(0));
  return cond_wait(condition, mutex);
}

int waitOnConditionUntil(Condition* condition, Mutex* mutex, const timespec* deadline) {
  switchPointAt(__builtin_return_address(0));
  return cond_timedwait(condition, mutex, deadline);
}

int waitOnConditionByClock(Condition* condition, Mutex* mutex, clockid_t clock,
                           const timespec* deadline) {
  switchPointAt(__builtin_return_address(0));
  return cond_clockwait(condition, mutex, clock, deadline);
}

int signalCondition(Condition* condition) {
  return notifyCondition(__builtin_return_address(0), cond_signal, condition);
}

int broadcastCondition(Condition* condition) {
  return notifyCondition(__builtin_return_address(0), cond_broadcast, condition);
}

// This only saves the trap.
int yieldThread() {
  if (!inProgram()) return static_cast<int>(raw(SYS_sched_yield));
  switchPointAt(__builtin_return_address(0));
  withinRuntime(yieldCall);
  return 0;
}

int lockSpinLock(pthread_spinlock_t* lock) {
  switchPointAt(__builtin_return_address(0));
  while (pthread_spin_trylock(lock) != 0) yieldThread();
  return 0;
}

int currentCpu() {
  unsigned cpu = 0;
  if (!local_state.active) raw(SYS_getcpu, &cpu, nullptr);
  return static_cast<int>(cpu);
}

// The original prefers rdseed, which cannot be trapped.
unsigned drawFromRandomDevice() {
  unsigned value = 0;
  if (local_state.active) {
    fillRandomly(&value, sizeof value);
  } else {
    raw(SYS_getrandom, &value, sizeof value, 0);
  }
  return value;
}

}  // extern "C"

void* replacementOf(std::string_view symbol) {
#define MOONQUAKE_REPLACE(name, function) \
  if (symbol == #name) return reinterpret_cast<void*>(function);
#include "harness/lockstep/runtime/replacements.inc"
#undef MOONQUAKE_REPLACE
  return nullptr;
}

}  // namespace moonquake::lockstep
