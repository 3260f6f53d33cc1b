#pragma once

#include <string>

#include "reports/results/results.h"

namespace moonquake::reports {

/// JUnit XML of merged results: a suite for each scenario and leg, and a case for each run. It is
/// well-formed whatever bytes they hold.
std::string toJunit(const Results& merged);

}  // namespace moonquake::reports
