// A mutex that clang's thread-safety analysis can follow.
#pragma once

#include <mutex>

#if defined(__clang__)
#define MOONQUAKE_THREAD_SAFETY(annotation) __attribute__((annotation))
#else
#define MOONQUAKE_THREAD_SAFETY(annotation)
#endif

#define GUARDED_BY(mutex) MOONQUAKE_THREAD_SAFETY(guarded_by(mutex))
#define REQUIRES(mutex) MOONQUAKE_THREAD_SAFETY(requires_capability(mutex))

namespace moonquake {

class MOONQUAKE_THREAD_SAFETY(capability("mutex")) Mutex {
 public:
  void lock() MOONQUAKE_THREAD_SAFETY(acquire_capability()) { mutex_.lock(); }
  void unlock() MOONQUAKE_THREAD_SAFETY(release_capability()) { mutex_.unlock(); }
  bool tryLock() MOONQUAKE_THREAD_SAFETY(try_acquire_capability(true)) { return mutex_.try_lock(); }

 private:
  std::mutex mutex_;
};

class MOONQUAKE_THREAD_SAFETY(scoped_lockable) MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) MOONQUAKE_THREAD_SAFETY(acquire_capability(mutex))
      : mutex_(mutex) {
    mutex_.lock();
  }
  ~MutexLock() MOONQUAKE_THREAD_SAFETY(release_capability()) { mutex_.unlock(); }

  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;

 private:
  Mutex& mutex_;
};

}  // namespace moonquake
