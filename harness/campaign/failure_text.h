// A failed or inconclusive run, in about a screen. results.json has what is left out.
#pragma once

#include <string>

#include "reports/results/results.h"

namespace moonquake::cli {

/// "integrity, finality": each once, in the order in which they broke.
std::string brokenPromises(const reports::Run& run);

/// What broke, the events that led to it, what the process printed, and how to replay it.
std::string describeFailure(const reports::Run& run);

}  // namespace moonquake::cli
