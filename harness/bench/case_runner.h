// Runs one benchmark case on an engine, through its public API. Only `run` is timed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/bench_node.h"
#include "harness/bench/case_target.h"

namespace moonquake::bench {

struct CaseMeasurement {
  PerfStats stats;
  TransportType via = UNSPEC;
};

/// Its methods throw CaseSkipped if the case cannot run here, and CaseFailed if it goes wrong.
class CaseRunner {
 public:
  /// Connects and warms up. `target` is ignored for a file.
  CaseRunner(BenchNode& node, const std::string& target, const BenchCase& bench_case,
             Duration warm_up);

  /// Returns the number of requests that it made. The statistics accumulate over calls, so that two
  /// runners can alternate.
  std::uint64_t run(Duration time);
  /// Verifies the destination, and returns the statistics of all runs.
  CaseMeasurement finish();

 private:
  std::vector<std::vector<Request>> batchesFor(const BufferLayout& layout,
                                               std::uint64_t batch) const;
  void fillBothEnds(const BufferLayout& layout);
  void verifyDestination(const BufferLayout& layout);
  void transfer(const std::vector<Request>& requests);

  BenchNode& node_;
  const BenchCase case_;
  RegisteredMemory local_memory_;
  std::unique_ptr<CaseTarget> target_;
  std::vector<std::vector<Request>> batches_;
  std::size_t next_ = 0;
  TransportType via_ = UNSPEC;
  std::optional<UsedTransportDetector> tracker_;
  Duration target_cpu_before_{0};
  BatchTimer timer_;
};

CaseMeasurement measureCase(BenchNode& node, const std::string& target, const BenchCase& bench_case,
                            Duration time);

}  // namespace moonquake::bench
