#include "harness/bench/baseline.h"
#include "harness/bench/bench_case.h"

namespace moonquake::bench {

PerfStats measureCudaCopies(const BenchCase& /*bench_case*/, Duration /*time*/) {
  throw CaseSkipped("no GPU: this build has no CUDA");
}

}  // namespace moonquake::bench
