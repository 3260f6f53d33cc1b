#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/common/slice_queue.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// Runs transfers within the local segment that have GPU memory at either end. Each GPU has one
/// batch of copies in flight at a time. Belongs to the network executor.
class LocalGpuCopier {
 public:
  explicit LocalGpuCopier(const EngineRuntime& runtime)
      : copier_(runtime.gpus, runtime.network),
        next_copy_(runtime.network, [this] { startCopies(); }) {}

  void add(const std::shared_ptr<Attempt>& attempt, int gpu);
  /// Fails the attempts that use that registration. Afterwards no copy touches it.
  void withdraw(std::uint64_t region);
  void failAll(const TaskFailure& cause);

 private:
  struct PerGpuQueue {
    SliceQueue queue;
    std::vector<Slice> in_flight;
  };

  void startCopies();
  void onCopied(PerGpuQueue& per_gpu, const Status& status);
  void failIf(const std::function<bool(const Attempt&)>& predicate, const TaskFailure& cause);

  std::map<int, PerGpuQueue> by_gpu_;
  GpuCopier copier_;
  DeferredWork next_copy_;
};

}  // namespace moonquake
