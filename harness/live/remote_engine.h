#pragma once

#include <moonquake/config.h>

#include <memory>

#include "harness/workload/engine_under_test.h"

namespace moonquake::live {

class LiveNode;

/// Starts our engine in the node's process. Each call on the result is a synchronous RPC to that
/// process.
std::unique_ptr<harness::EngineUnderTest> makeRemoteEngine(LiveNode& node, const Config& config);

}  // namespace moonquake::live
