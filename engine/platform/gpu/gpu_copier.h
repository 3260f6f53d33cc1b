#pragma once

#include <moonquake/env.h>
#include <moonquake/internal/cuda.h>

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "engine/platform/gpu/gpu_device.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake {

class GpuSet;

/// Submits one component's copies to any GPU, and delivers the results on that component's
/// executor, to which it belongs.
class GpuCopier {
 public:
  GpuCopier(GpuSet& gpus, Executor& executor) : gpus_(gpus), executor_(executor) {}
  ~GpuCopier() { cancelAndWait(); }

  /// `done` runs on the executor, unless `cancelAndWait` is called first. It may destroy this
  /// object.
  void submit(int gpu, std::vector<CudaCopy> copies, std::function<void(const Status&)> done,
              std::shared_ptr<GpuCopyGate> permit = nullptr);
  /// Afterwards none of this object's copies touches memory. It may block until the GPU's current
  /// round of copies has finished.
  void cancelAndWait();

 private:
  GpuSet& gpus_;
  Executor& executor_;
  std::set<int> used_gpus_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
