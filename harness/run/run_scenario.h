// A run's four phases and its verdict, wherever it takes place.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "harness/run/cluster_base.h"
#include "harness/run/run.h"
#include "harness/workload/slot_memory.h"

namespace moonquake::harness {

struct Venue {
  Mode mode{};
  /// Time for every node to open its peers, if no fault is in the way.
  Duration start_up{};
  Memory& memory;
  /// How far the run's clock, which shows `now`, is behind the engines'. Null if it is theirs.
  std::function<Duration(TimePoint now)> lag{};
  std::function<std::unique_ptr<Stage>(const Stage::Parts&)> make_stage{};
};

Venue simulatedVenue(const Scenario& scenario, Memory& memory);

reports::Run conduct(const Scenario& scenario, std::uint64_t seed, const RunOptions& options,
                     const Venue& venue);

}  // namespace moonquake::harness
