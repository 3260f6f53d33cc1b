// Times batches of work, in memory that does not grow with their number.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <vector>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {

/// Of all this process's threads, in the kernel and out of it.
Duration processCpuTime();

class Histogram {
 public:
  void add(Duration time);
  /// The least time that this share of them do not exceed, to within 0.2%. Zero if it is empty.
  Duration quantile(double share) const;

 private:
  static constexpr int kBits = 8;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>((64 - kBits) << kBits);
  std::uint64_t total_ = 0;
};

struct Figures {
  double bytes_per_second = 0;
  double ops_per_second = 0;
  /// Of a whole batch, from before it is submitted until it is known to be complete.
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
  double cpu_ns_per_byte = 0;
  double target_cpu_ns_per_byte = 0;
  double seconds = 0;
  std::uint64_t requests = 0;
};

class Meter {
 public:
  /// Calls `batch` until the time is up, and at least so often, and returns how often. Runs add up.
  std::uint64_t run(Duration time, std::uint64_t at_least, const Closure& batch);
  Figures figures(const Case& what, Duration target_cpu = {}) const;

 private:
  Histogram latencies_;
  std::uint64_t batches_ = 0;
  Duration elapsed_{0};
  Duration cpu_{0};
};

/// How long to run untimed before a measurement of this length.
Duration warmUpFor(Duration time);

}  // namespace moonquake::bench
