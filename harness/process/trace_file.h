// Opens the file that `--trace` names.
#pragma once

#include <string>

#include "harness/process/file_io.h"

namespace moonquake::harness {

/// Throws if the file cannot be created. If it holds anything but a trace, the error ends with
/// `advice`.
FileDescriptor createTraceFile(const std::string& path, const std::string& advice);

}  // namespace moonquake::harness
