// The files of /proc whose text depends on who reads them, and when. The rest of what the host
// would show through is in the session's overlay folder.
#pragma once

#include <optional>
#include <string_view>

namespace moonquake::lockstep {

/// Returns a descriptor or a negated errno, or nothing if `path` is no such file.
std::optional<long> openProcFile(std::string_view path, int flags);

}  // namespace moonquake::lockstep
