// Which shards of a campaign did not come back whole.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

inline constexpr std::uint64_t kMostShards = 100'000;

/// Ordered by leg and shard. Unless `shards` is 0, each leg should have that many. Throws a
/// ResultsError for a campaign of more than kMostShards.
std::vector<MissingShard> missingFrom(std::span<const Results> parts, std::uint64_t shards);

/// "shard 2/4 of leg asan left no results".
std::string describe(const MissingShard& missing);

/// A line for each of the first few, and then one that counts the rest.
std::vector<std::string> describeMissing(const Results& merged);

}  // namespace moonquake::reports
