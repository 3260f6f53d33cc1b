// Formats a failed or inconclusive run to fit in about a screen. results.json has the full details.
#pragma once

#include <string>

#include "reports/results/results.h"

namespace moonquake::campaign {

/// Returns a list such as "integrity, finality": each promise once, in the order of violation.
std::string violatedPromises(const reports::RunResult& run);

/// Returns the violations, the events that led to them, the process's output and the replay
/// command.
std::string describeFailure(const reports::RunResult& run);

}  // namespace moonquake::campaign
