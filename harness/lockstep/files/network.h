// Which socket has which address. A session has a network of its own, which reaches nothing
// outside.
#pragma once

#include "harness/lockstep/files/socket.h"

namespace moonquake::lockstep {

struct Network {
  SharedVector<File*> bound{};
  std::uint16_t next_port = 0;
};

/// With no port or name in `address`, it chooses one. Returns 0, or a negated errno.
long bindSocket(File& file, const SocketAddress& address);
/// Gives the socket the address that it needs to send to `destination`, if it has none.
long bindForDestination(File& file, const SocketAddress& destination);
void unbind(File& file);

/// Returns the listener or the datagram socket that takes what `sender` addresses so, or null.
File* findReceiver(const Socket& sender, const SocketAddress& address);

}  // namespace moonquake::lockstep
