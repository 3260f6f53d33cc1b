#pragma once

#include <moonquake/env.h>
#include <moonquake/internal/cuda.h>

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "engine/platform/gpu/copy_permit.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake {

class Gpus;

/// One owner's copies, on any of the GPUs. Belongs to its executor.
class GpuCopier {
 public:
  GpuCopier(Gpus& gpus, Executor& executor) : gpus_(gpus), executor_(executor) {}
  ~GpuCopier() { quiet(); }

  /// `done` runs on the executor, unless `quiet` comes first. It may destroy this object.
  void start(int gpu, std::vector<CudaCopy> copies, std::function<void(const Status&)> done,
             std::shared_ptr<CopyPermit> permit = nullptr);
  /// Afterwards none of its copies touches memory. It may wait for a round of the GPU's.
  void quiet();

 private:
  Gpus& gpus_;
  Executor& executor_;
  std::set<int> used_;
  Lifetime lifetime_;
};

}  // namespace moonquake
