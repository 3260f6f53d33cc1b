#include "harness/gpu/pattern_range.h"

using moonquake::gpu::Stretch;

namespace {

__device__ std::uint64_t threadNumber() {
  return std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ std::uint64_t threadCount() { return std::uint64_t{gridDim.x} * blockDim.x; }

}  // namespace

extern "C" __global__ void fillPattern(Stretch stretch) {
  for (auto i = stretch.firstIndex() + threadNumber(); i < stretch.endIndex(); i += threadCount()) {
    stretch.fill(i);
  }
}

/// Lowers `wrong` to the offset of the first byte that is not the pattern's.
extern "C" __global__ void checkPattern(Stretch stretch, unsigned long long* wrong) {
  for (auto i = stretch.firstIndex() + threadNumber(); i < stretch.endIndex(); i += threadCount()) {
    const unsigned long long at = stretch.mismatch(i);
    if (at != stretch.end) atomicMin(wrong, at);
  }
}
