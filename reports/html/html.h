#pragma once

#include <span>
#include <string>

#include "reports/results/results.h"
#include "reports/results/trend.h"

namespace moonquake::reports {

/// A web page of merged results, which needs no other file and no network. Every run is counted in
/// it; what it says of each gives way, failures last, to keep it under 5 MB.
std::string toHtml(const Results& merged, std::span<const Trend> trends = {});

}  // namespace moonquake::reports
