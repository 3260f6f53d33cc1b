// Results as JSON. Text may hold any bytes; those that are not UTF-8 are written as U+FFFD.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "reports/results/results.h"

namespace moonquake::reports {

inline constexpr int kResultsVersion = 1;

/// What this folder's functions throw. The message is for the user.
class ResultsError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One line.
std::string toJson(const Run& run);
/// One line, which ends with the list of runs.
std::string toJson(const Results& results);

/// Unknown fields are ignored, so that a release may add some without a new version.
Run parseRun(std::string_view json);
Results parseResults(std::string_view json);

}  // namespace moonquake::reports
