// Describes how a process or a test ended, in the same terms for logs, JUnit files and results.
#pragma once

#include <string>
#include <string_view>

#include "reports/triage/failure_collector.h"
#include "reports/triage/sighting.h"

namespace moonquake::reports {

inline constexpr std::string_view kKilledKind = "killed";
inline constexpr std::string_view kKilledTitle = "a process was killed, perhaps for memory";

/// Describes a problem with the machine or the network. Each kind has one signature, whatever it
/// affected.
void describeInfrastructureError(FailureSighting& sighting, std::string_view kind,
                                 std::string_view title);
/// Describes a SIGKILL, whichever tool reported it.
void describeKill(FailureSighting& sighting);

/// `status` is CTest's, such as "Failed", "Timeout" or "Exception: SegFault". An unknown status
/// means "Failed".
TestOutcome describeTestStatus(FailureSighting& sighting, std::string_view status);

/// Returns the command that runs one test. `folder` may be empty.
std::string ctestCommand(std::string_view test, std::string_view folder);

}  // namespace moonquake::reports
