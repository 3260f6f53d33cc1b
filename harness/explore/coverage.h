// Tracks what a campaign's runs have covered: the engine's recovery paths, and pairs of an engine
// event and a fault action. The counts guide the choice of seeds.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/explore/scenario_space.h"
#include "harness/workload/arena.h"
#include "harness/workload/run_history.h"

namespace moonquake::explore {

/// The counts are in shared memory, so runs in forked children add to them.
class Coverage {
 public:
  explicit Coverage(ScenarioSpace space = {});

  /// Returns an observer for one run. It counts an event and a fault as a pair if the fault begins
  /// within 30 us after the event.
  std::unique_ptr<harness::RunObserver> makeObserver(const harness::RunHistory& history) const;

  /// Of the `count` seeds from `first`, returns the one that plans the least covered pair. The
  /// choice depends on the counts, so a campaign is reproducible only if this is called while no
  /// run is in progress.
  std::uint64_t chooseSeed(std::uint64_t first, std::uint64_t count);

  std::size_t pairsCovered() const;
  std::size_t pairs() const { return tries_.size(); }
  /// Only an engine that emits events shows its recovery paths.
  std::vector<std::string> uncoveredPaths() const;

 private:
  class CoverageObserver;

  /// Returns none if the pair is outside the space.
  std::optional<std::size_t> pairIndex(const harness::ActionSpec* action, EventType event) const;

  ScenarioSpace space_;
  std::vector<std::uint64_t> tries_;  ///< How often a seed has been chosen for each pair.
  harness::Arena memory_;
  std::span<std::uint64_t> pair_runs_;
  std::span<std::uint64_t> path_events_;
};

}  // namespace moonquake::explore
