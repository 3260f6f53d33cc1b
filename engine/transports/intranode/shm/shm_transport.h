#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Creates the shared-memory transport, which serves the host memory of engines on this host. It
/// maps what such an engine has allocated, and reaches the rest through a shared ring.
std::shared_ptr<Transport> makeShmTransport();

}  // namespace moonquake
