#pragma once

#include <string>

namespace moonquake {

/// Returns the message for an errno.
std::string errorText(int error);
/// Returns the message for an errno from a Stream, which gives ENXIO and EPIPE special meanings.
std::string streamErrorText(int error);

}  // namespace moonquake
