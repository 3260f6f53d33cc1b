// TCP sockets with the options that the engine needs, and their addresses.
#pragma once

#include <moonquake/env.h>
#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "engine/platform/os/close_on_fork.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::os {

/// An IPv4 or IPv6 address, with a port.
class SocketAddress {
 public:
  SocketAddress(const sockaddr* address, socklen_t size);

  /// Returns the address to which the socket is bound.
  static SocketAddress localAddressOf(int fd);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  /// The host in numeric form.
  std::string host() const;
  std::uint16_t port() const;
  SocketAddress withPort(std::uint16_t port) const;
  bool operator==(const SocketAddress& other) const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_;
};

/// Returns an empty list unless the host is numeric. Never blocks.
std::vector<SocketAddress> parseAddress(const Address& address);

/// Returns the host's addresses, with port 0. An empty host means every interface. May block,
/// unless the host is numeric.
std::vector<SocketAddress> resolveForListen(const std::string& host);

/// Owns a socket's descriptor, which a forked child does not keep. It converts to false if it has
/// none.
class Socket {
 public:
  Socket() = default;
  /// `open` must be a non-blocking call of `socket` or `accept4`.
  explicit Socket(const std::function<int()>& open) : descriptor_(open) {}
  Socket(Socket&&) noexcept = default;
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(reset_on_close_, other.reset_on_close_);
    return *this;
  }
  ~Socket();

  /// Opens a socket that is non-blocking and close-on-exec, has Nagle's algorithm off, and times
  /// out after 40 s in which the peer's kernel acknowledges nothing or accepts no data. Accepted
  /// sockets inherit all but the first two from their listener. On failure, errno is set.
  static Socket open(const SocketAddress& address);

  /// From now on, closing the socket or exiting the process drops unsent data and resets the
  /// connection. On failure, errno is set.
  bool resetOnClose();

  explicit operator bool() const { return static_cast<bool>(descriptor_); }
  int fd() const { return descriptor_.fd(); }

 private:
  CloseOnForkDescriptor descriptor_;
  bool reset_on_close_ = false;
};

}  // namespace moonquake::os
