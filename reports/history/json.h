// Converts a failure to and from the JSON that the history stores.
#pragma once

#include <optional>
#include <string>

#include "reports/triage/failure.h"

namespace moonquake::reports {

std::string encodeFailure(const Failure& failure);
std::optional<Failure> decodeFailure(const std::string& json);

}  // namespace moonquake::reports
