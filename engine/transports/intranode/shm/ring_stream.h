// A Stream between two processes on one host, through a ring of shared memory in each direction.
// The writer copies into the ring and the reader copies out, so neither touches the other's own
// memory, and both copies run at once. Nothing that the peer stores in the ring can make this end
// reach outside it.
//
// An end polls the ring while its executor spins. A Unix socket wakes it from sleep, and shows when
// the peer has closed its end or died. A ring that falls idle gives its pages back.
#pragma once

#include <moonquake/env.h>

#include <memory>

#include "engine/platform/os/socket.h"

namespace moonquake::shm {

/// Creates the shared memory, and sends its descriptor on `socket`.
Status offerRing(Env& env, Executor& executor, os::Socket socket, std::unique_ptr<Stream>& stream);
/// Creates the other end. The descriptor must already have been sent.
Status acceptRing(Env& env, Executor& executor, os::Socket socket, std::unique_ptr<Stream>& stream);

}  // namespace moonquake::shm
