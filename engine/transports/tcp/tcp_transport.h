#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Reads and writes over pooled streams, which the target's engine applies.
std::shared_ptr<Transport> makeTcpTransport();

}  // namespace moonquake
