#pragma once

#include <string>

#include "reports/results/results.h"

namespace moonquake::reports {

/// Returns merged results as JUnit XML, with a suite for each scenario and leg and a case for each
/// run. The XML is well-formed whatever bytes the results hold.
std::string toJunit(const CampaignResults& merged);

}  // namespace moonquake::reports
