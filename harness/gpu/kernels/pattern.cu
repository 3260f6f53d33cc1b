#include "harness/gpu/pattern_range.h"

using moonquake::gpu::PatternRange;

namespace {

__device__ std::uint64_t threadNumber() {
  return std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ std::uint64_t threadCount() { return std::uint64_t{gridDim.x} * blockDim.x; }

}  // namespace

extern "C" __global__ void fillPattern(PatternRange range) {
  for (auto i = range.firstIndex() + threadNumber(); i < range.endIndex(); i += threadCount()) {
    range.fill(i);
  }
}

/// Lowers `*wrong` to the offset of the first byte that differs from the pattern.
extern "C" __global__ void checkPattern(PatternRange range, unsigned long long* wrong) {
  for (auto i = range.firstIndex() + threadNumber(); i < range.endIndex(); i += threadCount()) {
    const unsigned long long at = range.mismatch(i);
    if (at != range.end) atomicMin(wrong, at);
  }
}
