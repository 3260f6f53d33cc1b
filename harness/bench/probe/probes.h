// The measurements of ci/bench that are not one case on one engine. Each throws as Trial does.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "harness/bench/bench_case.h"
#include "harness/bench/bench_node.h"

namespace moonquake::bench {

struct Probe {
  Case what{};
  Duration time = std::chrono::seconds(1);
  std::uint64_t count = 1;  ///< Of registrations, peers or batches.
  Recipe recipe{};
};

using Readings = std::map<std::string, double>;

// These give "ours" and "theirs": nanoseconds for a request, with the burden and without.
Readings probeProxy(const Probe& probe);
Readings probeFaultEnv(const Probe& probe);
Readings probeRegistrations(const Probe& probe);
Readings probePeers(const Probe& probe);
Readings probePeersInTurn(const Probe& probe);

/// "cpu_share" of a core, and "bytes_per_peer".
Readings probeIdle(const Probe& probe);
/// "bytes" that were posted while callgrind, if it is there, counted.
Readings probeNullRdma(const Probe& probe);

/// Gives each side many short turns, so that both meet the same noise. A side runs for the time
/// that it is given, and returns the requests that it made. Gives the pair of turns whose ratio is
/// the median.
using Side = std::function<std::uint64_t(Duration)>;
Readings duel(Duration time, const Side& ours, const Side& theirs);

}  // namespace moonquake::bench
