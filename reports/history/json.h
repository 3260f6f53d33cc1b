// A failure as the history stores it.
#pragma once

#include <optional>
#include <string>

#include "reports/triage/failure.h"

namespace moonquake::reports {

std::string encodeFailure(const Failure& failure);
std::optional<Failure> decodeFailure(const std::string& json);

}  // namespace moonquake::reports
