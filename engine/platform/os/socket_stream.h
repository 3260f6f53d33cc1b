// Streams over TCP.
#pragma once

#include <moonquake/env.h>

#include <memory>

#include "engine/platform/os/event_loop.h"
#include "engine/platform/os/socket.h"

namespace moonquake::os {

/// Tries the host's addresses in turn. A name that does not resolve gives ENXIO.
std::unique_ptr<Stream> connectStream(EventLoop& loop, const Address& address, Purpose purpose);

/// Of a socket that is connected already.
std::unique_ptr<Stream> adoptStream(EventLoop& loop, Socket socket);

}  // namespace moonquake::os
