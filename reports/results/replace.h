#pragma once

#include <string>
#include <string_view>

namespace moonquake::reports {

/// A reader sees the old file or the new one, whole. A failure is a ResultsError that names the
/// path and the cause, and leaves the old file as it was.
void replaceFile(const std::string& path, std::string_view text);

}  // namespace moonquake::reports
