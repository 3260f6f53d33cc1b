#pragma once

#include <sys/types.h>

#include <filesystem>
#include <set>
#include <string>
#include <system_error>

namespace moonquake::test {

/// The sockets that a process holds, as "socket:[inode]".
inline std::set<std::string> socketsOf(pid_t pid) {
  std::set<std::string> sockets;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    if (target.starts_with("socket:")) sockets.insert(target);
  }
  return sockets;
}

}  // namespace moonquake::test
