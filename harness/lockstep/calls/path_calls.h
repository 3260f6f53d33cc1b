// The calls that take a path. Files are real, except where the host would show through them.
#pragma once

#include <climits>

#include "harness/lockstep/scheduler/text.h"

namespace moonquake::lockstep {

/// A session's TMPDIR. Runs of one seed choose the same random names, so they cannot share a
/// folder.
inline constexpr std::string_view kTemporaryFolder = "/run/lockstep";

/// The real path for one that a program gave.
class HostPath {
 public:
  explicit HostPath(const char* path);
  const char* get() const { return path_; }

 private:
  const char* path_;
  Text<PATH_MAX> changed_;
};

}  // namespace moonquake::lockstep
