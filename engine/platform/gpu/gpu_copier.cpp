#include "engine/platform/gpu/gpu_copier.h"

#include <utility>

#include "engine/platform/gpu/gpu_set.h"

namespace moonquake {

void GpuCopier::submit(int gpu, std::vector<CudaCopy> copies,
                       std::function<void(const Status&)> done,
                       std::shared_ptr<GpuCopyGate> permit) {
  used_gpus_.insert(gpu);
  auto post_result = [&executor = executor_, done = lifetime_.guard(std::move(done))](
                         const Status& status) { executor.post([done, status] { done(status); }); };
  gpus_.at(gpu).submit({this, std::move(copies), std::move(post_result), std::move(permit)});
}

void GpuCopier::cancelAndWait() {
  for (const int gpu : std::exchange(used_gpus_, {})) gpus_.at(gpu).cancelAndWait(this);
  lifetime_.invalidate();
}

}  // namespace moonquake
