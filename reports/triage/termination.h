// How a process or a test ended, in the words that logs, JUnit files and results share.
#pragma once

#include <string>
#include <string_view>

#include "reports/triage/failure_collector.h"
#include "reports/triage/sighting.h"

namespace moonquake::reports {

inline constexpr std::string_view kKilledKind = "killed";
inline constexpr std::string_view kKilledTitle = "a process was killed, perhaps for memory";

/// Trouble with the machine or the network. Each kind has one signature, whatever it hit.
void describeAccident(Sighting& sighting, std::string_view kind, std::string_view title);
/// SIGKILL, whoever tells of it.
void describeKill(Sighting& sighting);

/// `status` is CTest's, such as "Failed", "Timeout" or "Exception: SegFault". Others mean "Failed".
Outcome describeVerdict(Sighting& sighting, std::string_view status);

/// The command that runs one test. `folder` may be empty.
std::string ctestCommand(std::string_view test, std::string_view folder);

}  // namespace moonquake::reports
