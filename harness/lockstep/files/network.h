// A session's hosts, the router between them, and which socket has which address. The network
// reaches nothing outside the session.
#pragma once

#include "harness/lockstep/files/socket.h"
#include "harness/lockstep/hosts.h"

namespace moonquake::lockstep {

struct Host {
  std::uint16_t next_port = 0;
};

struct LinkState {
  bool partitioned = false;
  std::uint64_t dropped_packets = 0;
};

struct Network {
  SharedMap<HostAddress, Host> hosts{{kFirstHost, {}}};
  SharedVector<File*> bound{};
  std::uint16_t control_port = 0;
  SharedMap<Link, LinkState> links{};
};

Network& network();

/// With no port or name in `address`, it chooses one. Returns 0, or a negated errno.
long bindSocket(File& file, const SocketAddress& address);
/// Gives the socket the address that it needs to send to `destination`, if it has none. It fails if
/// there is no route.
long bindForDestination(File& file, const SocketAddress& destination);
void unbind(File& file);

/// Returns the host at which `sender` reaches that address, or 0.
HostAddress hostOf(const Socket& sender, const IpAddress& ip);
/// Returns the address of the interface through which it does so.
IpAddress sourceFor(const Socket& sender, const IpAddress& destination);
/// Returns the listener or the datagram socket that takes what `sender` addresses so, or null.
File* findReceiver(const Socket& sender, const SocketAddress& address);

enum class Direction : std::uint8_t { kOutbound, kInbound };

/// Whether the router would drop a packet between the socket and `remote`.
bool isPartitioned(const Socket& socket, const SocketAddress& remote, Direction direction);
/// The same for a packet that is really sent, and so counts if it is dropped.
bool dropsPacket(const Socket& socket, const SocketAddress& remote, Direction direction);

}  // namespace moonquake::lockstep
