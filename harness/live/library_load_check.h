// Tries the scenarios' libraries before any run needs them.
#pragma once

#include <span>
#include <string>

#include "harness/scenario/scenario.h"

namespace moonquake::live {

/// What is wrong with the first that no node could load, or "". Each is loaded in a child process,
/// so the caller must have no other threads.
std::string whyLibrariesDoNotLoad(std::span<const harness::Scenario> scenarios);

}  // namespace moonquake::live
