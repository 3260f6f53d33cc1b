// CTest's words, which its log and its JUnit file share.
#pragma once

#include <string>
#include <string_view>

#include "reports/triage/sighting.h"
#include "reports/triage/tally.h"

namespace moonquake::reports {

/// `status` is such as "Failed", "Timeout" or "Exception: SegFault". Others mean "Failed".
Outcome describeVerdict(Sighting& sighting, std::string_view status);

/// The command that runs one test. `folder` may be empty.
std::string ctestCommand(std::string_view test, std::string_view folder);

}  // namespace moonquake::reports
