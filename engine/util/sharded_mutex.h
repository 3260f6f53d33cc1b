#pragma once

#include <unistd.h>

#include <array>
#include <cstddef>
#include <mutex>

#include "engine/util/mutex.h"

namespace moonquake {

/// A lock for data that many threads read for each submission, and that seldom changes. A reader
/// locks only its thread's shard, so readers neither wait for each other nor share a cache line. A
/// writer locks every shard.
class MOONQUAKE_THREAD_SAFETY(capability("mutex")) ShardedMutex {
 public:
  static constexpr std::size_t kShards = 8;

  /// Holds the lock for reading.
  class MOONQUAKE_THREAD_SAFETY(scoped_lockable) ReadLock {
   public:
    explicit ReadLock(ShardedMutex& mutex) MOONQUAKE_THREAD_SAFETY(acquire_shared_capability(mutex))
        : shard_(shardOfThisThread()), lock_(mutex.shards_[shard_].mutex) {}
    ~ReadLock() MOONQUAKE_THREAD_SAFETY(release_capability()) = default;

    /// No other reader holds this shard meanwhile, so it may index a cache that readers change.
    std::size_t shard() const { return shard_; }

   private:
    const std::size_t shard_;
    const std::lock_guard<std::mutex> lock_;
  };

  class MOONQUAKE_THREAD_SAFETY(scoped_lockable) WriteLock {
   public:
    explicit WriteLock(ShardedMutex& mutex) MOONQUAKE_THREAD_SAFETY(acquire_capability(mutex)) {
      for (std::size_t i = 0; i < kShards; ++i)
        locks_[i] = std::unique_lock(mutex.shards_[i].mutex);
    }
    ~WriteLock() MOONQUAKE_THREAD_SAFETY(release_capability()) = default;

   private:
    std::array<std::unique_lock<std::mutex>, kShards> locks_;
  };

 private:
  struct alignas(64) Shard {
    std::mutex mutex;
  };

  // The threads of a pool have consecutive ids.
  static std::size_t shardOfThisThread() {
    thread_local const std::size_t kShard = gettid() % kShards;
    return kShard;
  }

  std::array<Shard, kShards> shards_;
};

}  // namespace moonquake
