// Streams and listeners: a process's hold on its kernel's sockets.
#pragma once

#include <moonquake/env.h>

#include <memory>

#include "harness/sim/run_queue.h"

namespace moonquake::sim {

/// `Executor::listen` and `Executor::connect`, for the executor that has this queue.
Status listenOn(const std::shared_ptr<RunQueue>& queue, const Address& address, Purpose purpose,
                AcceptHandler on_accept, std::unique_ptr<Listener>& listener);
std::unique_ptr<Stream> connectOn(const std::shared_ptr<RunQueue>& queue, const Address& address,
                                  Purpose purpose);

}  // namespace moonquake::sim
