#pragma once

#include <cstdint>

#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// The same for LeakSanitizer and for Valgrind. `stack` is where the blocks were allocated.
void describeLeak(Sighting& sighting, std::uint64_t bytes, std::uint64_t blocks,
                  const Stack& stack);

}  // namespace moonquake::reports
