#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/common/slice_queue.h"
#include "engine/util/deferred_work.h"

namespace moonquake {

/// Serves the local segment where either end is on a GPU, with one batch of copies at a time for
/// each. Belongs to the network executor.
class DeviceCopier {
 public:
  explicit DeviceCopier(const Runtime& runtime)
      : copier_(runtime.gpus, runtime.network), turn_(runtime.network, [this] { copySome(); }) {}

  void add(const std::shared_ptr<Job>& job, int gpu);
  void withdraw(std::uint64_t region);
  void abandon(const Failure& cause);

 private:
  struct Work {
    SliceQueue queue;
    std::vector<Slice> in_flight;
  };

  void copySome();
  void onCopied(Work& work, const Status& status);
  void stop(const std::function<bool(const Job&)>& test, const Failure& cause);

  std::map<int, Work> by_gpu_;
  GpuCopier copier_;
  Deferred turn_;
};

}  // namespace moonquake
