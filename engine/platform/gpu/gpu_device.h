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

#include "engine/util/mutex.h"

namespace moonquake {

/// Decides at the last moment, on the GPU's executor, whether a batch of copies may still run.
class GpuCopyGate {
 public:
  virtual ~GpuCopyGate() = default;
  /// Returns false to skip the copies. After true, `end` is called once they have finished.
  virtual bool begin() = 0;
  virtual void end() = 0;
};

/// One GPU, and the executor that submits copies to it. A CUDA call can block on whatever the
/// program's other threads do with the GPU, so the network executor leaves those calls to this
/// executor. Thread-safe.
class GpuDevice {
 public:
  /// Copies that succeed or fail together. `owner` identifies them to `cancelAndWait`.
  struct CopyBatch {
    const void* owner = nullptr;
    std::vector<CudaCopy> copies;
    /// This callback runs on the GPU's executor.
    std::function<void(const Status&)> done;
    std::shared_ptr<GpuCopyGate> permit;  ///< Optional.
  };

  static Status open(Cuda& cuda, Env& env, int device, std::unique_ptr<GpuDevice>& gpu);
  ~GpuDevice();

  const Cuda::Device& description() const { return description_; }

  void submit(CopyBatch batch);
  /// Drops the owner's queued batches and blocks until its running ones have finished, because CUDA
  /// cannot stop a copy.
  void cancelAndWait(const void* owner);

  /// Copies device memory to the host and blocks. It has its own stream, so it does not queue
  /// behind the batches.
  Status read(std::uint64_t address, std::span<std::byte> into);

 private:
  /// Submits the queued batches, waits for the stream once, and reports each result.
  void runRound();

  Cuda::Device description_;
  std::unique_ptr<CudaStream> stream_;  ///< Only the executor uses this stream.

  Mutex read_mutex_;
  std::unique_ptr<CudaStream> read_stream_;

  Mutex mutex_;
  std::condition_variable_any round_ended_;
  std::deque<CopyBatch> queued_ GUARDED_BY(mutex_);
  std::vector<const void*> running_owners_ GUARDED_BY(mutex_);

  std::unique_ptr<Executor> executor_;
};

}  // namespace moonquake
