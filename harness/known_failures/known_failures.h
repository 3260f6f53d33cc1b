// The file of known failures, which keeps old news from hiding new. docs/history.md describes it.
#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "reports/history/assessment.h"

namespace moonquake::harness {

/// `now` decides which have expired. Throws a runtime_error with a line for each mistake.
std::vector<reports::KnownFailure> readKnownFailures(const std::string& path,
                                                     std::time_t now = std::time(nullptr));

}  // namespace moonquake::harness
