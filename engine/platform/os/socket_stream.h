// The Stream and Listener interfaces, implemented on TCP sockets.
#pragma once

#include <moonquake/env.h>

#include <memory>
#include <vector>

#include "engine/platform/os/event_loop.h"
#include "engine/platform/os/socket.h"

namespace moonquake::os {

/// Tries the host's addresses in turn. The stream fails with ENXIO if the name does not resolve.
std::unique_ptr<Stream> connectStream(EventLoop& loop, const Address& address, Purpose purpose);

/// Wraps a socket that is already connected.
std::unique_ptr<Stream> adoptStream(EventLoop& loop, Socket socket);

/// Listens at the first of `candidates` that is local to this machine. They are the addresses of
/// `address.host`.
Status listenOn(EventLoop& loop, Env& env, const Address& address,
                const std::vector<SocketAddress>& candidates, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener);

}  // namespace moonquake::os
