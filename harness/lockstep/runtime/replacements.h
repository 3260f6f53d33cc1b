// The scheduler's versions of the library functions that make no system call, but must be switch
// points or must not consult the hardware. Outside a session they behave as the originals do.
#pragma once

#include <string_view>

namespace moonquake::lockstep {

/// Returns the function that replaces the symbol, or null.
void* replacementOf(std::string_view symbol);

/// Lets the strategy preempt the calling thread at `site`.
void switchPointAt(const void* site);

}  // namespace moonquake::lockstep
