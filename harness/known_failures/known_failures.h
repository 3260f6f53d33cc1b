// Reads the file of known failures, which keeps old failures from hiding new ones.
// docs/reference/triage.md describes it.
#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "reports/history/assessment.h"

namespace moonquake::harness {

/// `now` decides which entries have expired. Throws std::runtime_error with one line for each error
/// in the file.
std::vector<reports::KnownFailure> readKnownFailures(const std::string& path,
                                                     std::time_t now = std::time(nullptr));

}  // namespace moonquake::harness
