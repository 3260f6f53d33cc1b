// The measurements of ci/bench that need more than one case on one engine. Each throws as
// CaseRunner does.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "harness/bench/bench_case.h"
#include "harness/bench/bench_node.h"

namespace moonquake::bench {

struct BenchProbeOptions {
  BenchCase bench_case{};
  Duration time = std::chrono::seconds(1);
  std::uint64_t count = 1;  ///< The number of registrations, peers or batches.
  EngineSpec spec{};
};

using NamedResults = std::map<std::string, double>;

// Each of these returns nanoseconds per request: "ours" with the overhead that it measures, and
// "theirs" without it.
NamedResults probeProxy(const BenchProbeOptions& options);
NamedResults probeFaultEnv(const BenchProbeOptions& options);
NamedResults probeRegistrations(const BenchProbeOptions& options);
NamedResults probePeers(const BenchProbeOptions& options);
NamedResults probePeersInTurn(const BenchProbeOptions& options);

/// Returns "cpu_share", as a fraction of one core, and "bytes_per_peer".
NamedResults probeIdle(const BenchProbeOptions& options);
/// Returns the "bytes" that were posted while callgrind's instrumentation was on.
NamedResults probeNullRdma(const BenchProbeOptions& options);

/// Alternates between two workloads in many short intervals, so that both meet the same noise. A
/// workload runs for the time that it is given, and returns the number of requests that it made.
/// The result is the pair of intervals whose ratio is the median.
using TimedWorkload = std::function<std::uint64_t(Duration)>;
NamedResults compareInterleaved(Duration time, const TimedWorkload& ours,
                                const TimedWorkload& theirs);

}  // namespace moonquake::bench
