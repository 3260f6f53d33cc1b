#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Creates the shared-memory transport, which copies to and from memory that an engine on this host
/// has allocated. It opens nothing until there is such memory.
std::shared_ptr<Transport> makeShmTransport();

}  // namespace moonquake
