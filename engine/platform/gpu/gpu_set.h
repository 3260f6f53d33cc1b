#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "engine/platform/gpu/gpu_device.h"

namespace moonquake {

/// The GPUs whose memory an engine has been given. Until then it holds nothing, and has not started
/// CUDA. Thread-safe.
class Gpus {
 public:
  /// A null `cuda` means NVIDIA's driver.
  Gpus(std::shared_ptr<Cuda> cuda, Env& env)
      : cuda_(cuda ? std::move(cuda) : Cuda::system()), env_(env) {}

  const std::shared_ptr<Cuda>& cuda() const { return cuda_; }

  /// For a range that is about to be registered. `gpu` is -1 if it is the host's; else that GPU is
  /// open from now on.
  Status recognise(std::uint64_t base, std::uint64_t length, int& gpu);

  /// One that `recognise` has given.
  Gpu& at(int gpu);
  /// The lowest that is open.
  std::optional<int> any();
  /// Afterwards they show all that NICs have written to them. An error if one is not open.
  Status flush(const std::set<int>& gpus);

 private:
  Status open(int gpu);

  const std::shared_ptr<Cuda> cuda_;
  Env& env_;
  Mutex open_mutex_;  ///< Opening is slow, so it does not hold `mutex_`. Taken before that one.
  Mutex mutex_;
  std::map<int, std::unique_ptr<Gpu>> open_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
