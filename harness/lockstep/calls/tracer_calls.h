// ptrace, as far as LeakSanitizer needs it. Its check starts a process that shares the program's
// memory, stops each of the program's threads and reads their registers. That process takes turns
// like any other, and the kernel does the tracing. No other process may trace.
#pragma once

namespace moonquake::lockstep {

/// `wait4` in a process that traces its parent.
long waitForTracee(int id, int* status, int options);

}  // namespace moonquake::lockstep
