// JUnit XML, as GoogleTest, CTest, pytest and others write it.
#pragma once

#include <string>

#include "reports/triage/failure_collector.h"
#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// Reads as far as `xml` is well formed. Returns what is wrong with the rest, or nothing.
std::string readJunit(std::string xml, Tally& tally, const FrameFilter& filter);

}  // namespace moonquake::reports
