// Lists the runs of a campaign: every seed of every scenario, except those that belong to other
// shards.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "harness/scenario/scenario.h"
#include "reports/results/results.h"

namespace moonquake::campaign {

/// Runs are assigned to shards round-robin, so that each shard gets its share of a slow scenario.
using reports::Shard;

struct PlannedRun {
  const harness::Scenario* scenario = nullptr;
  std::uint64_t seed = 0;
};

class CampaignPlan {
 public:
  /// Without `seeds`, each scenario runs with its own seed. The scenarios must outlive the plan.
  CampaignPlan(std::span<const harness::Scenario> scenarios,
               std::optional<harness::CountRange> seeds, Shard shard)
      : scenarios_(scenarios), seeds_(seeds), shard_(shard) {}

  std::span<const harness::Scenario> scenarios() const { return scenarios_; }

  std::uint64_t size() const {
    const std::uint64_t all = scenarios_.size() * seedsPerScenario();
    return all < shard_.index ? 0 : (all - shard_.index) / shard_.count + 1;
  }

  PlannedRun operator[](std::uint64_t index) const {
    const std::uint64_t position = index * shard_.count + shard_.index - 1;
    const harness::Scenario& scenario = scenarios_[position / seedsPerScenario()];
    return {&scenario, seeds_ ? seeds_->low + position % seedsPerScenario() : scenario.seed};
  }

 private:
  std::uint64_t seedsPerScenario() const { return seeds_ ? seeds_->high - seeds_->low + 1 : 1; }

  std::span<const harness::Scenario> scenarios_;
  std::optional<harness::CountRange> seeds_;
  Shard shard_;
};

}  // namespace moonquake::campaign
