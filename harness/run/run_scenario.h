// Takes a scenario through a run's four phases and gives its verdict, in the simulator or live.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "harness/run/cluster_base.h"
#include "harness/run/run.h"
#include "harness/workload/slot_memory.h"

namespace moonquake::harness {

/// What differs between a simulated run and a live one.
struct RunBackend {
  RunMode mode{};
  /// The time that every node needs to open its peers' segments, if no fault interferes.
  Duration start_up_time{};
  SlotMemory& memory;
  /// Returns how far the run's clock, which reads `now`, lags the engines' clocks. Null if they are
  /// the same clock.
  std::function<Duration(TimePoint now)> lag{};
  std::function<std::unique_ptr<ClusterBase>(const ClusterBase::Context&)> make_cluster{};
};

RunBackend simulatedBackend(const Scenario& scenario, SlotMemory& memory);

reports::RunResult runScenario(const Scenario& scenario, std::uint64_t seed,
                               const RunOptions& options, const RunBackend& backend);

}  // namespace moonquake::harness
