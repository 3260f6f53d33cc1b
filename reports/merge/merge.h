// Many results files as one: the shards of a campaign, and its legs.
#pragma once

#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

/// Files stand for themselves, and folders for the results*.json in them, at any depth. Throws a
/// ResultsError for a folder that has none. If `out`, where the report will go, lies below such a
/// folder, it is passed over, or the last report's runs would come back in each new one.
std::vector<std::string> findResults(const std::vector<std::string>& paths, const std::string& out);

/// Each run once, with its own build, ordered by scenario, leg and seed. The file's build has what
/// all the parts agree on. The whole is `interrupted` if a part is, or if a shard is missing.
Results merge(std::vector<Results> parts);

}  // namespace moonquake::reports
