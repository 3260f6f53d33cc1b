// Many results files as one: the shards of a campaign, and its legs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

/// A file stands for itself, and a folder for the results*.json in it, at any depth. If `out`,
/// where the report will go, lies below the folder, it is passed over, or the last report's runs
/// would come back in each new one.
std::vector<std::string> findResults(const std::string& path, const std::string& out);

/// Each run once, with its own build, ordered by scenario, leg and seed. The file's build has what
/// all the parts agree on. The whole is `interrupted` if anything is `missing`. Unless `shards` is
/// 0, each leg should have that many, however few of them are here to say so.
Results merge(std::vector<Results> parts, std::uint64_t shards = 0);

}  // namespace moonquake::reports
