#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace moonquake::cli {

struct BuildInfo {
  const char* version;
  const char* commit;     ///< With "-dirty" after it if files were changed; or "unknown".
  const char* sanitizer;  ///< Empty if there is none.
};

/// Defined in a file that build_info.cmake writes.
extern const BuildInfo kBuildInfo;

inline std::string versionLine() {
  const std::string_view sanitizer = kBuildInfo.sanitizer;
  return fmt::format("moonquake {} ({}{}{})", kBuildInfo.version, kBuildInfo.commit,
                     sanitizer.empty() ? "" : ", ", sanitizer);
}

}  // namespace moonquake::cli
