// The files that programs in a session find in place of the host's /sys, /proc/cpuinfo and the
// like.
#pragma once

#include <string>

namespace moonquake::lockstep {

/// Returns the path of a new folder that holds them, which the caller must remove. Throws
/// std::system_error.
std::string createHostOverlay();

}  // namespace moonquake::lockstep
