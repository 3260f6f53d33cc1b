#pragma once

#include <span>
#include <string>

#include "reports/results/results.h"
#include "reports/results/trend.h"

namespace moonquake::reports {

/// Returns a self-contained web page of merged results, which needs no network. It counts every
/// run. To stay under 5 MB it drops the details of runs, and those of failures last.
std::string toHtml(const CampaignResults& merged, std::span<const BenchmarkTrend> trends = {});

}  // namespace moonquake::reports
