#include "engine/platform/gpu/gpu_copier.h"

#include <utility>

#include "engine/platform/gpu/gpu_set.h"

namespace moonquake {

void GpuCopier::start(int gpu, std::vector<CudaCopy> copies,
                      std::function<void(const Status&)> done, std::shared_ptr<CopyPermit> permit) {
  used_.insert(gpu);
  auto report = [&executor = executor_, done = lifetime_.guard(std::move(done))](
                    const Status& status) { executor.post([done, status] { done(status); }); };
  gpus_.at(gpu).start({this, std::move(copies), std::move(report), std::move(permit)});
}

void GpuCopier::quiet() {
  for (const int gpu : std::exchange(used_, {})) gpus_.at(gpu).quiet(this);
  lifetime_.renew();
}

}  // namespace moonquake
