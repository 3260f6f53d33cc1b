#pragma once

#include <moonquake/env.h>
#include <moonquake/status.h>

#include <functional>

namespace moonquake {

/// Returns an error if this thread runs an executor, and so must not block.
Status checkMayBlock(Env& env);

/// Turns an asynchronous call into a blocking one. It runs `start`, and waits until the callback
/// that it passed to `start` has run.
Status await(Env& env, const std::function<void(std::function<void(Status)>)>& start);

}  // namespace moonquake
