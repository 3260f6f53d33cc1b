#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "engine/platform/gpu/gpu_device.h"

namespace moonquake {

/// The GPUs whose memory has been registered with an engine. Until the first such registration it
/// holds nothing and has not started CUDA. Thread-safe.
class GpuSet {
 public:
  /// A null `cuda` means NVIDIA's driver.
  GpuSet(std::shared_ptr<Cuda> cuda, Env& env)
      : cuda_(cuda ? std::move(cuda) : Cuda::system()), env_(env) {}

  const std::shared_ptr<Cuda>& cuda() const { return cuda_; }

  /// Finds the GPU that holds a range which is about to be registered, and opens that GPU. Sets
  /// `gpu` to -1 for host memory.
  Status openForRange(std::uint64_t base, std::uint64_t length, int& gpu);

  /// `gpu` must have been returned by `openForRange`.
  GpuDevice& at(int gpu);
  /// Returns the lowest-numbered GPU that is open.
  std::optional<int> firstOpen();
  /// Makes everything that NICs have written to these GPUs visible on them. Fails if one of them is
  /// not open.
  Status flushNicWrites(const std::set<int>& gpus);

 private:
  Status open(int gpu);

  const std::shared_ptr<Cuda> cuda_;
  Env& env_;
  /// Opening a GPU is slow, so it holds this mutex and not `mutex_`. Lock this one first.
  Mutex open_mutex_;
  Mutex mutex_;
  std::map<int, std::unique_ptr<GpuDevice>> devices_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
