#pragma once

namespace moonquake::shim {

/// Has `ibv_poll_cq` call `sched_yield` more often while it finds nothing. It is for a process
/// whose scheduler learns from those calls that a thread is idle. Call it before any thread polls.
void yieldOftenWhilePolling();

}  // namespace moonquake::shim
