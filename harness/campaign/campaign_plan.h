// The runs of a campaign: each seed of each scenario, less those of other shards.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "harness/scenario/scenario.h"
#include "reports/results/shard.h"

namespace moonquake::cli {

/// Shards take runs in turn, so that each gets its share of a slow scenario.
using reports::Shard;

struct Job {
  const harness::Scenario* scenario = nullptr;
  std::uint64_t seed = 0;
};

class Plan {
 public:
  /// Without `seeds`, each scenario runs its own. The scenarios must outlive the plan.
  Plan(std::span<const harness::Scenario> scenarios, std::optional<harness::CountRange> seeds,
       Shard shard)
      : scenarios_(scenarios), seeds_(seeds), shard_(shard) {}

  std::span<const harness::Scenario> scenarios() const { return scenarios_; }

  std::uint64_t size() const {
    const std::uint64_t all = scenarios_.size() * seedsEach();
    return all < shard_.index ? 0 : (all - shard_.index) / shard_.count + 1;
  }

  Job operator[](std::uint64_t index) const {
    const std::uint64_t place = index * shard_.count + shard_.index - 1;
    const harness::Scenario& scenario = scenarios_[place / seedsEach()];
    return {&scenario, seeds_ ? seeds_->low + place % seedsEach() : scenario.seed};
  }

 private:
  std::uint64_t seedsEach() const { return seeds_ ? seeds_->high - seeds_->low + 1 : 1; }

  std::span<const harness::Scenario> scenarios_;
  std::optional<harness::CountRange> seeds_;
  Shard shard_;
};

}  // namespace moonquake::cli
