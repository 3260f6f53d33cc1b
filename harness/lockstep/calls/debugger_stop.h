// Holds the whole session at a chosen point, in real time, so that a debugger can attach to any of
// its processes. Virtual time stands still meanwhile, so the run is the same as without the stop.
#pragma once

#include <string_view>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// Lets a debugger that is not an ancestor attach to the calling process, if a stop is wanted.
void allowDebugger();
/// Returns once a debugger has released the session, or a signal has come from outside.
void awaitDebugger(std::string_view why);

inline void stopIfDue() {
  const Machine& m = machine();
  if (m.now - m.stop.origin >= m.stop.time) awaitDebugger("the chosen time");
}

inline void stopAtFailure(std::string_view what) {
  if (machine().stop.at_failure) awaitDebugger(what);
}

}  // namespace moonquake::lockstep
