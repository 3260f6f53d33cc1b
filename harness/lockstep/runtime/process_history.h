// Keeps what a process did before its session from changing the run. That decides which statics are
// already initialised, and which freed block malloc returns next. A program that was executed in
// the session has no such history.
#pragma once

#include <string_view>

namespace moonquake::lockstep {

/// Returns the function that replaces the symbol, or null.
void* historyReplacementOf(std::string_view symbol);

}  // namespace moonquake::lockstep
