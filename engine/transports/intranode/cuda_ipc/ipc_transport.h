#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Copies between the GPUs of processes on one host, which the initiator makes by itself.
std::shared_ptr<Transport> makeIpcTransport();

}  // namespace moonquake
