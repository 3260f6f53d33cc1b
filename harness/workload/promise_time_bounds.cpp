#include "harness/workload/promise_time_bounds.h"

#include <algorithm>

namespace moonquake::harness {

Duration queueingTime(const Scenario& scenario) {
  // A stream moves one socket buffer in each round trip, and this estimate is well below that.
  const auto window = static_cast<double>(scenario.network.socket_buffer) / 8;
  constexpr double kSetUpTrips = 20;
  constexpr double kMargin = 4;
  constexpr double kMaxNanos = 1e16;

  double bytes = 0;
  for (const Flow& flow : scenario.flows) {
    bytes += static_cast<double>(flow.pairs.size()) * static_cast<double>(flow.inflight.high) *
             static_cast<double>(flow.batch.high) * static_cast<double>(flow.size.high);
  }
  const double sending = bytes * 8e9 / static_cast<double>(scenario.network.bits_per_second);
  const double trip = 2 * static_cast<double>(scenario.network.latency.count());
  const double nanos = kMargin * sending + (kSetUpTrips + bytes / window) * trip;
  return Duration(static_cast<Duration::rep>(std::min(nanos, kMaxNanos)));
}

}  // namespace moonquake::harness
