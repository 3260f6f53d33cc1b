// Times batches of transfers. Its memory use does not grow with the number of batches.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <vector>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {

/// The user and system time of all of this process's threads.
Duration processCpuTime();

class LatencyHistogram {
 public:
  void add(Duration time);
  /// Returns the latency that this fraction of the samples do not exceed, to within 0.2%. Returns
  /// zero if there are no samples.
  Duration quantile(double fraction) const;

 private:
  static constexpr int kPrecisionBits = 8;

  std::vector<std::uint64_t> counts_ =
      std::vector<std::uint64_t>((64 - kPrecisionBits) << kPrecisionBits);
  std::uint64_t total_ = 0;
};

struct PerfStats {
  double bytes_per_second = 0;
  double ops_per_second = 0;
  /// The latency of a whole batch, from before it is submitted until it is known to be complete.
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
  double cpu_ns_per_byte = 0;
  double target_cpu_ns_per_byte = 0;
  double seconds = 0;
  std::uint64_t requests = 0;
};

class BatchTimer {
 public:
  /// Calls `batch` until `time` has passed, and at least `min_batches` times. Returns the number of
  /// calls. The statistics accumulate over runs.
  std::uint64_t run(Duration time, std::uint64_t min_batches, const Closure& batch);
  PerfStats stats(const BenchCase& bench_case, Duration target_cpu = {}) const;

 private:
  LatencyHistogram latencies_;
  std::uint64_t batches_ = 0;
  Duration elapsed_{0};
  Duration cpu_{0};
};

/// How long to run untimed before a measurement of this length.
Duration warmUpTimeFor(Duration time);

}  // namespace moonquake::bench
