// Checks that the scenarios' libraries can be loaded, before any run needs them.
#pragma once

#include <span>
#include <string>

#include "harness/scenario/scenario.h"

namespace moonquake::live {

/// Returns the error of the first library that no node could load, or "". Each library is loaded in
/// a child process, so the caller must have no other threads.
std::string whyLibrariesDoNotLoad(std::span<const harness::Scenario> scenarios);

}  // namespace moonquake::live
