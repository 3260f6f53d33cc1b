#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Makes the transport that reads and writes file segments through io_uring. It creates no ring
/// until a file segment is opened.
std::shared_ptr<Transport> makeFileTransport();

}  // namespace moonquake
