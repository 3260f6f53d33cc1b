// For a build without the toolkit.
#include <stdexcept>

#include "harness/gpu/pattern_filler.h"

namespace moonquake::gpu {

std::unique_ptr<Painter> makeKernelPainter(Cuda&, Copier&) {
  throw std::runtime_error("this build has no CUDA");
}

}  // namespace moonquake::gpu
