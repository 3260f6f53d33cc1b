#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Reads and writes file segments, on io_uring. It opens nothing until one is opened.
std::shared_ptr<Transport> makeFileTransport();

}  // namespace moonquake
