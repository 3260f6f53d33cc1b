// Answers the rtnetlink requests with which getifaddrs, getaddrinfo and UCX learn of a host's
// links, addresses and routes. Nothing can be changed through it.
#pragma once

#include <cstdint>

#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {

/// Every netlink socket has this port id, since none can send to another.
inline constexpr std::uint16_t kNetlinkPort = 1;

/// Queues the replies on the socket. Returns the size of the request, or a negated errno.
long sendToRouteNetlink(File& file, Buffers& request);

}  // namespace moonquake::lockstep
