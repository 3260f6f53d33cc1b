// Which questions a process must ask the harness about its verbs calls, for a fault to act there.
#pragma once

#include "faultproxy/rpc/fault_queries.h"
#include "harness/scenario/scenario.h"

namespace moonquake::harness {

/// Returns the kinds of query that a fault answers.
rpc::QueryMask queryMaskOf(const Fault& fault);

}  // namespace moonquake::harness
