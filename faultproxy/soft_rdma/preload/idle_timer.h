// An event loop with no timer still has Asio wake it every five minutes, which in lockstep would
// hide a deadlock of the program. So the preloaded library's loops sleep without that limit.
#pragma once

#include <moonquake/env.h>

#include <memory>

namespace moonquake::preload {

/// Every executor in this library must come from this Env. On any other, a timer that is more than
/// five minutes away would be taken for none, and might never fire.
std::shared_ptr<Env> deviceEnv();

}  // namespace moonquake::preload
