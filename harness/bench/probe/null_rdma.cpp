// Runs the RDMA path on the null device, so that `valgrind --tool=callgrind --instr-atstart=no` can
// count its instructions in every thread.
#include "harness/bench/bench_case.h"
#include "harness/bench/null_device/null_device.h"
#include "harness/bench/probe/probes.h"

#ifdef MOONQUAKE_HAS_CALLGRIND
#include <valgrind/callgrind.h>
#endif

namespace moonquake::bench {

NamedResults probeNullRdma([[maybe_unused]] const BenchProbeOptions& options) {
#ifdef MOONQUAKE_HAS_CALLGRIND
  NullRdmaPair pair(options.bench_case);
  CALLGRIND_START_INSTRUMENTATION;
  for (std::uint64_t i = 0; i < options.count; ++i) pair.transfer();
  CALLGRIND_STOP_INSTRUMENTATION;
  return {{"bytes", static_cast<double>(pair.finish())}};
#else
  throw CaseSkipped("this build did not find valgrind/callgrind.h");
#endif
}

}  // namespace moonquake::bench
