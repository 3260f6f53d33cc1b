#include "harness/bench/baseline.h"
#include "harness/bench/case_errors.h"

namespace moonquake::bench {

Figures measureCudaCopies(const Case& /*what*/, Duration /*time*/) {
  throw Skip("no GPU: this build has no CUDA");
}

}  // namespace moonquake::bench
