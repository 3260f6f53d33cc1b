#pragma once

#include <moonquake/env.h>

#include <memory>

namespace moonquake {

/// Runs `handler` on `executor` when a link of this network namespace goes up or down, and possibly
/// at other times. Returns null if netlink is not available.
std::unique_ptr<Watch> watchLinks(Executor& executor, Closure handler);

}  // namespace moonquake
