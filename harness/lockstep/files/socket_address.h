#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace moonquake::lockstep {

/// An IPv6 address, or an IPv4 address that is mapped into one.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  /// `address` is in the host's byte order.
  static IpAddress v4(std::uint32_t address);
  bool isV4() const;
  std::uint32_t toV4() const;
  bool isWildcard() const { return *this == IpAddress{} || *this == v4(INADDR_ANY); }
  bool isLoopback() const;
  bool operator==(const IpAddress&) const = default;
};

/// An IP address and a port, the name of a Unix socket, or the port id of a netlink socket.
struct SocketAddress {
  IpAddress ip{};
  std::uint16_t port = 0;
  std::uint8_t name_size = 0;
  std::array<char, sizeof(sockaddr_un::sun_path) + 1> name_bytes{};

  /// An abstract name starts with a zero byte.
  std::string_view name() const { return {name_bytes.data(), name_size}; }

  /// Reads what a program gave for a socket of that domain. Returns 0, or a negated errno.
  long parse(int domain, const void* address, socklen_t size);
  /// Writes it as getsockname does. `address` may be null.
  void write(int domain, void* address, socklen_t* size) const;
};

}  // namespace moonquake::lockstep
