// Finds the shards of a campaign that left no results, or only partial ones.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

inline constexpr std::uint64_t kMaxShards = 100'000;

/// The result is ordered by leg and shard. Unless `shards` is 0, each leg is expected to have that
/// many. Throws a ResultsError for a campaign of more than kMaxShards.
std::vector<MissingShard> findMissingShards(std::span<const CampaignResults> parts,
                                            std::uint64_t shards);

/// Returns text such as "shard 2/4 of leg asan left no results".
std::string describe(const MissingShard& missing);

/// Returns a line for each of the first few missing shards, and then one that counts the rest.
std::vector<std::string> describeMissing(const CampaignResults& merged);

}  // namespace moonquake::reports
