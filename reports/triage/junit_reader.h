// Reads JUnit XML, as GoogleTest, CTest, pytest and others write it.
#pragma once

#include <string>

#include "reports/triage/failure_collector.h"
#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// Reads as much of `xml` as is well-formed. Returns the parse error, or an empty string.
std::string readJunit(std::string xml, FailureCollector& collector, const StackFrameFilter& filter);

}  // namespace moonquake::reports
