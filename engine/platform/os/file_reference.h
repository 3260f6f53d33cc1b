#pragma once

#include <cstdint>
#include <tuple>

namespace moonquake::os {

/// Names a file that a process has open, for another process on its host.
struct FileReference {
  std::uint32_t fd = 0;
  /// These tell the file from a later one that has the same descriptor number.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  static auto fields(auto& m) { return std::tie(m.fd, m.device, m.inode); }
};

}  // namespace moonquake::os
