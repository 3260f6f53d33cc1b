#pragma once

#include <memory>

#include "harness/workload/engine_under_test.h"

namespace moonquake::live {

class LiveNode;

/// Starts the library in the node's process. The node must outlive the result.
std::unique_ptr<harness::Engine> libraryEngine(LiveNode& node, const Config& config);

}  // namespace moonquake::live
