#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <optional>
#include <string_view>

namespace moonquake::soft {

/// A Unix socket address in the abstract namespace, which needs no file. Any user may connect or
/// bind to it, so each end calls `peerPidIfSameUser`.
struct AbstractSocketAddress {
  explicit AbstractSocketAddress(std::string_view name)
      : size(offsetof(sockaddr_un, sun_path) + 1 +
             name.copy(address.sun_path + 1, sizeof address.sun_path - 1)) {}
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

/// Returns the pid of the process at the other end, if it runs as this user.
inline std::optional<pid_t> peerPidIfSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && peer.uid == geteuid() ? std::optional(peer.pid) : std::nullopt;
}

}  // namespace moonquake::soft
