// Converts results to and from JSON. Text may hold any bytes; those that are not UTF-8 are written
// as U+FFFD.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "reports/results/results.h"

namespace moonquake::reports {

inline constexpr int kResultsVersion = 1;

/// The exception that this folder's functions throw. Its message is for the user.
class ResultsError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Returns a single line.
std::string toJson(const RunResult& run);
/// Returns a single line, which ends with the list of runs.
std::string toJson(const CampaignResults& results);

/// Unknown fields are ignored, so that a release may add some without a new version.
RunResult parseRun(std::string_view json);
CampaignResults parseResults(std::string_view json);

}  // namespace moonquake::reports
