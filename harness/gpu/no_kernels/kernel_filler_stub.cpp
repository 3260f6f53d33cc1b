// Takes the place of kernels/ in a build without the CUDA toolkit.
#include <stdexcept>

#include "harness/gpu/pattern_filler.h"

namespace moonquake::gpu {

std::unique_ptr<PatternFiller> makeKernelFiller(Cuda&, BlockingCopier&) {
  throw std::runtime_error("this build has no CUDA");
}

}  // namespace moonquake::gpu
