#include "engine/core/locator.h"

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"
#include "engine/platform/topology/topology.h"

namespace moonquake {

Status locateMemory(const Runtime& runtime, const Range& range, std::string& location) {
  if (range.base == 0 || range.length == 0 || range.overflows()) return {};
  int gpu = -1;
  Status status = runtime.gpus.recognise(range.base, range.length, gpu);
  if (gpu >= 0) {
    location = gpuLocation(gpu);
  } else if (status.ok() && location.starts_with("cuda")) {
    status = Status::InvalidArgument(
        "its location names a GPU, but CUDA does not know it as a GPU's, or this build has no "
        "CUDA");
  } else if (location == kAnyLocation) {
    location = runtime.topology.locate(range.base, range.length);
  }
  return status.ok() ? status : status.withContext("cannot register " + range.describe());
}

}  // namespace moonquake
