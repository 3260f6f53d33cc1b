// Merges many results files into one: the shards of a campaign, and its legs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

/// Returns `path` itself if it is a file, or else every results*.json under it. The report's own
/// folder `out` is skipped, so that the previous report's runs do not reappear in each new one.
std::vector<std::string> findResults(const std::string& path, const std::string& out);

/// The result has each run once, with its own build, ordered by scenario, leg and seed. The file's
/// build has the fields that all parts agree on. The result is `interrupted` if anything is
/// `missing`. Unless `shards` is 0, each leg is expected to have that many shards, however few of
/// them arrived.
CampaignResults merge(std::vector<CampaignResults> parts, std::uint64_t shards = 0);

}  // namespace moonquake::reports
