// Futexes, and the locks that are built on them.
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <barrier>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "harness/lockstep/tests/descriptors.h"

namespace moonquake::lockstep {
namespace {

long callFutex(void* word, int operation, int value, const timespec* timeout = nullptr,
               unsigned bitset = 0) {
  return resultOf(syscall(SYS_futex, word, operation, value, timeout, nullptr, bitset));
}

MOONQUAKE_ON_BOTH_KERNELS(Futexes);

TEST_P(Futexes, AWaitChecksItsArgumentsAndTimesOut) {
  int word = 1;
  const timespec brief{0, 1'000'000};
  const timespec invalid{0, -1};
  EXPECT_EQ(callFutex(&word, FUTEX_WAIT_PRIVATE, 0), -EAGAIN);
  EXPECT_EQ(callFutex(&word, FUTEX_WAIT_PRIVATE, 1, &brief), -ETIMEDOUT);
  EXPECT_EQ(callFutex(&word, FUTEX_WAIT_BITSET_PRIVATE, 1, &brief, 1), -ETIMEDOUT);
  EXPECT_EQ(callFutex(&word, FUTEX_WAIT_PRIVATE, 1, &invalid), -EINVAL);
  EXPECT_EQ(callFutex(nullptr, FUTEX_WAIT_PRIVATE, 1), -EFAULT);
  EXPECT_EQ(callFutex(&word, FUTEX_WAKE_PRIVATE, 1), 0);
}

TEST_P(Futexes, AWakeReachesAsManyWaitersAsItAsksForWithItsBits) {
  int word = 0;
  const auto wait = [&] {
    EXPECT_EQ(callFutex(&word, FUTEX_WAIT_BITSET_PRIVATE, 0, nullptr, 1), 0);
  };
  const std::array waiters{std::jthread(wait), std::jthread(wait)};
  for (long woken = 0; woken < 2;) {
    usleep(2'000);
    EXPECT_EQ(callFutex(&word, FUTEX_WAKE_BITSET_PRIVATE, 2, nullptr, 2), 0);
    const long count = callFutex(&word, FUTEX_WAKE_PRIVATE, 1);
    EXPECT_LE(count, 1);
    woken += count;
  }
}

TEST_P(Futexes, ASharedOneWorksAtAnotherAddress) {
  const FileDescriptor file(memfd_create("futex", 0));
  ASSERT_EQ(ftruncate(file.fd(), 4096), 0);
  const auto map = [&] {
    return mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
  };
  void* word = map();
  const pid_t child = startChild([&] { EXPECT_EQ(callFutex(map(), FUTEX_WAIT, 0), 0); });
  while (callFutex(word, FUTEX_WAKE, 1) == 0) usleep(1'000);
  EXPECT_EQ(waitStatusOf(child), 0);
  munmap(word, 4096);
}

MOONQUAKE_ON_BOTH_KERNELS(Threads);

TEST_P(Threads, LocksExcludeAndBarriersGather) {
  std::mutex mutex;
  std::shared_mutex rwlock;
  pthread_spinlock_t spinlock{};
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  std::array<int, 3> counts{};
  const auto add_slowly = [](int& count) {
    const int before = count;
    sched_yield();
    count = before + 1;
  };
  std::barrier barrier(3);
  const auto work = [&] {
    for (int round = 1; round <= 3; ++round) {
      std::scoped_lock{mutex}, add_slowly(counts[0]);
      std::scoped_lock{rwlock}, add_slowly(counts[1]);
      pthread_spin_lock(&spinlock);
      add_slowly(counts[2]);
      pthread_spin_unlock(&spinlock);
      barrier.arrive_and_wait();
      EXPECT_THAT(counts, testing::Each(3 * round));
      barrier.arrive_and_wait();
    }
  };
  const std::array workers{std::jthread(work), std::jthread(work), std::jthread(work)};
}

TEST_P(Threads, AConditionVariableWakesAllOrTimesOutOnEitherClock) {
  std::mutex mutex;
  std::condition_variable changed;
  bool ready = false;
  const auto wait = [&] {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return ready; });
  };
  const std::array waiters{std::jthread(wait), std::jthread(wait)};
  std::unique_lock lock(mutex);
  const auto times_out = [&]<typename Clock>(Clock /*clock*/) {
    const auto deadline = Clock::now() + std::chrono::milliseconds(2);
    return !changed.wait_until(lock, deadline, [] { return false; }) && Clock::now() >= deadline;
  };
  EXPECT_TRUE(times_out(std::chrono::steady_clock()));
  EXPECT_TRUE(times_out(std::chrono::system_clock()));
  ready = true;
  changed.notify_all();
}

TEST_P(Threads, ANewOneInheritsTheRoundingMode) {
  std::fesetround(FE_UPWARD);
  std::jthread([] { EXPECT_EQ(std::fegetround(), FE_UPWARD); }).join();
  std::fesetround(FE_TONEAREST);
}

/// It lies in memory that children share.
struct SharedLocks {
  static void* operator new(std::size_t size) {
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  static void operator delete(void* memory, std::size_t size) { munmap(memory, size); }

  SharedLocks() {
    pthread_mutexattr_t attributes{};
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
    sem_init(&locked, 1, 0);
  }

  void lockAndTell() {
    EXPECT_EQ(pthread_mutex_lock(&mutex), 0);
    sem_post(&locked);
    usleep(5'000);
  }

  /// Returns what locking gave.
  int lockAfterTheHolder() {
    sem_wait(&locked);
    const int result = pthread_mutex_lock(&mutex);
    if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex);
    pthread_mutex_unlock(&mutex);
    return result;
  }

  pthread_mutex_t mutex{};
  sem_t locked{};
};

MOONQUAKE_ON_BOTH_KERNELS(SharedMutexes);

TEST_P(SharedMutexes, PassBetweenProcesses) {
  const auto locks = std::make_unique<SharedLocks>();
  const pid_t child = startChild([&] {
    locks->lockAndTell();
    pthread_mutex_unlock(&locks->mutex);
  });
  EXPECT_EQ(locks->lockAfterTheHolder(), 0);
  EXPECT_EQ(waitStatusOf(child), 0);
}

TEST_P(SharedMutexes, AWaiterLearnsThatTheOwningThreadHasEnded) {
  const auto locks = std::make_unique<SharedLocks>();
  const std::jthread holder([&] { locks->lockAndTell(); });
  EXPECT_EQ(locks->lockAfterTheHolder(), EOWNERDEAD);
}

TEST_P(SharedMutexes, AWaiterLearnsThatTheOwningProcessHasDied) {
  const auto locks = std::make_unique<SharedLocks>();
  const pid_t child = startChild([&] {
    locks->lockAndTell();
    raise(SIGKILL);
  });
  EXPECT_EQ(locks->lockAfterTheHolder(), EOWNERDEAD);
  EXPECT_EQ(waitStatusOf(child), SIGKILL);
}

}  // namespace
}  // namespace moonquake::lockstep
