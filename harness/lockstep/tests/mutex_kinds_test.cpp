#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {
namespace {

MOONQUAKE_ON_BOTH_KERNELS(MutexKinds);

struct SharedMutex {
  pthread_mutex_t mutex;
  std::atomic<bool> taken;

  static SharedMutex& create(int protocol, int robustness) {
    auto& shared = *static_cast<SharedMutex*>(mmap(
        nullptr, sizeof(SharedMutex), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutex_init(&shared.mutex, &attributes);
    return shared;
  }

  void takeAndLinger() {
    pthread_mutex_lock(&mutex);
    taken = true;
    usleep(5000);
  }

  int lockOnceTaken() {
    while (!taken) usleep(100);
    return pthread_mutex_lock(&mutex);
  }
};

TEST_P(MutexKinds, OneThatInheritsPriorityExcludesAndIsHandedOver) {
  SharedMutex& shared = SharedMutex::create(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
  bool finished = false;
  std::thread holder([&] {
    shared.takeAndLinger();
    finished = true;
    pthread_mutex_unlock(&shared.mutex);
  });
  EXPECT_EQ(shared.lockOnceTaken(), 0);
  EXPECT_TRUE(finished);
  EXPECT_EQ(pthread_mutex_unlock(&shared.mutex), 0);
  holder.join();
}

TEST_P(MutexKinds, ARobustOneTellsOfItsThreadsExit) {
  for (const int protocol : {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT}) {
    SharedMutex& shared = SharedMutex::create(protocol, PTHREAD_MUTEX_ROBUST);
    std::thread holder([&] { shared.takeAndLinger(); });
    EXPECT_EQ(shared.lockOnceTaken(), EOWNERDEAD);
    pthread_mutex_unlock(&shared.mutex);
    holder.join();
  }
}

TEST_P(MutexKinds, ARobustOneTellsOfItsProcesssDeath) {
  SharedMutex& shared = SharedMutex::create(PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
  const pid_t holder = startChild([&] {
    shared.takeAndLinger();
    raise(SIGKILL);
  });
  EXPECT_EQ(shared.lockOnceTaken(), EOWNERDEAD);
  pthread_mutex_unlock(&shared.mutex);
  EXPECT_EQ(waitStatusOf(holder), SIGKILL);
}

}  // namespace
}  // namespace moonquake::lockstep
