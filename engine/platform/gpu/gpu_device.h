#pragma once

#include <moonquake/env.h>
#include <moonquake/internal/cuda.h>

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/platform/gpu/copy_permit.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// One device, and the executor that feeds it copies. A call to CUDA can wait for whatever the
/// program's other threads do with the GPU, so the network executor leaves those calls to this one.
/// Thread-safe.
class Gpu {
 public:
  struct Order {
    const void* owner = nullptr;
    std::vector<CudaCopy> copies;
    /// Runs on this GPU's executor.
    std::function<void(const Status&)> done;
    std::shared_ptr<CopyPermit> permit;  ///< May be null.
  };

  static Status open(Cuda& cuda, Env& env, int device, std::unique_ptr<Gpu>& gpu);
  ~Gpu();

  const Cuda::Device& description() const { return description_; }

  void start(Order order);
  /// Drops the owner's orders that wait, and blocks until those under way have ended: CUDA cannot
  /// stop a copy.
  void quiet(const void* owner);

  /// Blocks, but not behind the orders.
  Status read(std::uint64_t address, std::span<std::byte> into);

 private:
  void runRound();

  Cuda::Device description_;
  std::unique_ptr<CudaStream> stream_;  ///< Belongs to the executor.

  Mutex read_mutex_;
  std::unique_ptr<CudaStream> read_stream_;

  Mutex mutex_;
  std::condition_variable_any round_ended_;
  std::deque<Order> waiting_ GUARDED_BY(mutex_);
  std::vector<const void*> running_ GUARDED_BY(mutex_);

  std::unique_ptr<Executor> executor_;
};

}  // namespace moonquake
