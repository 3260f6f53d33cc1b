// The file of known failures, which keeps old news from hiding new. docs/history.md describes it.
#pragma once

#include <ctime>
#include <span>
#include <string>
#include <vector>

#include "reports/history/assessment.h"

namespace moonquake::reports {

/// `now` decides which have expired. Throws a HistoryError that names the line.
std::vector<KnownFailure> readKnownFailures(const std::string& path,
                                            std::time_t now = std::time(nullptr));

/// Sets each standing's `known`.
void markKnown(Assessment& assessment, std::span<const KnownFailure> known);

}  // namespace moonquake::reports
