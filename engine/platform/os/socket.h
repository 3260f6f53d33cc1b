// TCP sockets as the engine wants them, and their addresses.
#pragma once

#include <moonquake/env.h>
#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "engine/platform/os/close_on_fork.h"
#include "engine/platform/os/file_descriptor.h"

namespace moonquake::os {

/// IPv4 or IPv6.
class SocketAddress {
 public:
  SocketAddress(const sockaddr* address, socklen_t size);

  /// Of this end of a socket.
  static SocketAddress localTo(int fd);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  /// As numbers.
  std::string host() const;
  std::uint16_t port() const;
  SocketAddress withPort(std::uint16_t port) const;
  bool operator==(const SocketAddress& other) const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_;
};

/// Empty unless the host is written as numbers. Never blocks.
std::vector<SocketAddress> parseAddress(const Address& address);

/// With port 0. An empty host means every interface. May block, unless the host is numbers.
std::vector<SocketAddress> lookUpToListen(const std::string& host);

/// Owns a descriptor, which a forked child does not keep. False if it has none.
class Socket {
 public:
  Socket() = default;
  /// `open` is a call of `socket` or `accept4` that does not block.
  explicit Socket(const std::function<int()>& open) : descriptor_(open) {}
  Socket(Socket&&) noexcept = default;
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(resets_, other.resets_);
    return *this;
  }
  ~Socket();

  /// Non-blocking, closed on exec, with no Nagle delay, and failing after 40 s in which the peer's
  /// kernel has answered nothing or taken nothing. A listener passes all that on to what it accepts
  /// but the first two. On failure errno says why.
  static Socket open(const SocketAddress& address);

  /// From now on its end, or its process's, drops what is unsent and resets the connection. On
  /// failure errno says why.
  bool resetOnClose();

  explicit operator bool() const { return static_cast<bool>(descriptor_); }
  int fd() const { return descriptor_.fd(); }

 private:
  CloseOnForkDescriptor descriptor_;
  bool resets_ = false;
};

}  // namespace moonquake::os
