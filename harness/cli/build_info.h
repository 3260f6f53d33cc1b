#pragma once

namespace moonquake::cli {

struct BuildInfo {
  const char* version;
  const char* commit;     ///< With "-dirty" after it if files were changed; or "unknown".
  const char* sanitizer;  ///< Empty if there is none.
};

/// Defined in a file that build_info.cmake writes.
extern const BuildInfo kBuildInfo;

}  // namespace moonquake::cli
