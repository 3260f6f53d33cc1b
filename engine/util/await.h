#pragma once

#include <moonquake/env.h>
#include <moonquake/status.h>

#include <functional>

namespace moonquake {

/// An error if this thread must not wait.
Status checkMayBlock(Env& env);

/// The blocking form of a call: runs `start`, and waits until the callback given to it has run.
Status await(Env& env, const std::function<void(std::function<void(Status)>)>& start);

}  // namespace moonquake
