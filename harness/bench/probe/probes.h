// The measurements of ci/bench that need more than one case on one engine. Each throws as
// CaseRunner does.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness/bench/bench_case.h"
#include "harness/bench/bench_node.h"

namespace moonquake::bench {

struct BenchProbeOptions {
  BenchCase bench_case{};
  Duration time = std::chrono::seconds(1);
  std::uint64_t count = 1;  ///< The number of registrations, peers, batches or threads.
  EngineSpec spec{};
  std::vector<std::string> interfaces{"cpp"};  ///< One or two, as for `makeCaller`.
};

using NamedResults = std::map<std::string, double>;

// Each of these returns nanoseconds per request: "ours" with the overhead that it measures, and
// "theirs" without it.
NamedResults probeProxy(const BenchProbeOptions& options);
NamedResults probeFaultEnv(const BenchProbeOptions& options);
NamedResults probeRegistrations(const BenchProbeOptions& options);
NamedResults probePeers(const BenchProbeOptions& options);
NamedResults probePeersInTurn(const BenchProbeOptions& options);

// These send batches from `count` threads. They return nanoseconds per request as "ours", and
// "bytes_per_second". With one interface they add the initiator's "cpu_ns" per request. With two,
// which alternate, they add the second one's "theirs" and "theirs_bytes_per_second".
NamedResults probeTransfers(const BenchProbeOptions& options);
NamedResults probeNotifications(const BenchProbeOptions& options);

/// Returns as "ours" the median nanoseconds to open one of `count` new peers and send it a batch.
NamedResults probeFirstTransfer(const BenchProbeOptions& options);
/// Returns as "ours" the nanoseconds to register one of the case's buffers, and to unregister it.
NamedResults probeRegistration(const BenchProbeOptions& options);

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
