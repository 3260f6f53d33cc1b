#pragma once

#include <memory>

#include "harness/workload/engine_under_test.h"

namespace moonquake::live {

class LiveNode;

/// Starts a third-party library in the node's process, as the engine under test. The node must
/// outlive the result.
std::unique_ptr<harness::EngineUnderTest> makeLibraryEngine(LiveNode& node, const Config& config);

}  // namespace moonquake::live
