// The RDMA path, for `valgrind --tool=callgrind --instr-atstart=no` to count in every thread.
#include "harness/bench/case_errors.h"
#include "harness/bench/null_device/null_device.h"
#include "harness/bench/probe/probes.h"

#ifdef MOONQUAKE_HAS_CALLGRIND
#include <valgrind/callgrind.h>
#endif

namespace moonquake::bench {

Readings probeNullRdma([[maybe_unused]] const Probe& probe) {
#ifdef MOONQUAKE_HAS_CALLGRIND
  NullRdmaPair pair(probe.what);
  CALLGRIND_START_INSTRUMENTATION;
  for (std::uint64_t i = 0; i < probe.count; ++i) pair.transfer();
  CALLGRIND_STOP_INSTRUMENTATION;
  return {{"bytes", static_cast<double>(pair.finish())}};
#else
  throw Skip("this build did not find valgrind/callgrind.h");
#endif
}

}  // namespace moonquake::bench
