#pragma once

#include <cstdint>

#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// Describes a leak in the same way for LeakSanitizer and Valgrind. `stack` is where the blocks
/// were allocated.
void describeLeak(FailureSighting& sighting, std::uint64_t bytes, std::uint64_t blocks,
                  const StackTrace& stack);

}  // namespace moonquake::reports
