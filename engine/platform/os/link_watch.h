#pragma once

#include <moonquake/env.h>

#include <memory>

namespace moonquake {

/// Runs `handler` on `executor` when one of this network namespace's links starts or stops running,
/// and perhaps at other times. Null if the kernel will not tell.
std::unique_ptr<Watch> watchLinks(Executor& executor, Closure handler);

}  // namespace moonquake
