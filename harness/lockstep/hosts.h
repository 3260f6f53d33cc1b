// The hosts of a session's network, which stand in for network namespaces. Each has a loopback
// interface and an eth0 of its own, and a router joins them. Unix sockets belong to no host.
//
// Call these only in a session. A host is named by its IPv4 address, in the host's byte order,
// which must be the higher of the two in a /30.
#pragma once

#include <compare>
#include <cstdint>

namespace moonquake::lockstep {

/// The packets from one host to another that have, or do not have, the control port at either end.
struct Link {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  bool control = false;

  auto operator<=>(const Link&) const = default;
};

void addHost(std::uint32_t address);
/// Moves the calling process, and the children that it starts later. Open sockets stay where they
/// are.
void enterHost(std::uint32_t address);

void setControlPort(std::uint16_t port);
/// The router drops the link's packets, so the sender gets no error, and TCP recovers by its
/// timers.
void setPartitioned(const Link& link, bool partitioned);
std::uint64_t droppedPackets(const Link& link);

}  // namespace moonquake::lockstep
