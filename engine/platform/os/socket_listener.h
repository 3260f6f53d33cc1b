// Listeners over TCP.
#pragma once

#include <moonquake/env.h>

#include <memory>
#include <vector>

#include "engine/platform/os/event_loop.h"
#include "engine/platform/os/socket.h"

namespace moonquake::os {

/// Listens at the first of `candidates`, the addresses of `address.host`, that this machine has.
Status listenOn(EventLoop& loop, Env& env, const Address& address,
                const std::vector<SocketAddress>& candidates, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener);

}  // namespace moonquake::os
