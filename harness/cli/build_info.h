#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace moonquake::cli {

struct BuildInfo {
  const char* version;
  const char* commit;     ///< "-dirty" follows it if files were changed. It may be "unknown".
  const char* sanitizer;  ///< Empty in a build with no sanitizer.
};

/// This is defined in a source file that build_info.cmake generates.
extern const BuildInfo kBuildInfo;

inline std::string versionLine() {
  const std::string_view sanitizer = kBuildInfo.sanitizer;
  return fmt::format("moonquake {} ({}{}{})", kBuildInfo.version, kBuildInfo.commit,
                     sanitizer.empty() ? "" : ", ", sanitizer);
}

}  // namespace moonquake::cli
