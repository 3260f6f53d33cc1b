#pragma once

#include <string>

namespace moonquake {

/// What an errno means.
std::string errorText(int error);
/// What it means when a Stream gives it.
std::string streamErrorText(int error);

}  // namespace moonquake
