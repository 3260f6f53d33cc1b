#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Creates the TCP transport, which sends reads and writes over pooled connections for the target's
/// engine to apply.
std::shared_ptr<Transport> makeTcpTransport();

}  // namespace moonquake
