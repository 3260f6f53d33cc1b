#pragma once

#include <moonquake/transport.h>

#include <memory>

namespace moonquake {

/// Creates the CUDA IPC transport, in which the initiator itself copies between the GPUs of
/// processes on one host.
std::shared_ptr<Transport> makeIpcTransport();

}  // namespace moonquake
