// Finds the shared libraries that come with the command.
#pragma once

#include <string>

namespace moonquake::harness {

/// Returns the path of a file such as "libmoonquake_verbs.so" in this program's build tree or, if
/// it is not there, in its installation. It need not exist.
std::string shippedLibraryPath(const std::string& name);

}  // namespace moonquake::harness
