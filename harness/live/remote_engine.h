#pragma once

#include <moonquake/config.h>

#include <memory>

#include "harness/workload/engine_under_test.h"

namespace moonquake::live {

class LiveNode;

/// Starts an engine in the node's process. Each call on the result is made there, and waited for.
std::unique_ptr<harness::Engine> remoteEngine(LiveNode& node, const Config& config);

}  // namespace moonquake::live
