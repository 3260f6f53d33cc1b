// Marks where a thread passes from the program's code into the scheduler's, and back.
#pragma once

#include "harness/lockstep/calls/debugger_stop.h"
#include "harness/lockstep/calls/signals.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {

/// Whether the caller is a program's code in a session. The scheduler's own code is not.
inline bool inProgram() { return local_state.active && !machine().current->in_runtime; }

inline void enterRuntime() {
  Machine& m = machine();
  m.current->in_runtime = true;
  m.runtime_entries.store(m.runtime_entries.load(std::memory_order_relaxed) + 1,
                          std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

inline void leaveRuntime() {
  stopIfDue();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  currentThread().in_runtime = false;
}

/// For the ways in that are not traps. The caller must be `inProgram`.
template <typename Function>
void withinRuntime(Function function) {
  enterRuntime();
  function();
  if (hasSignalToTake(currentThread())) deliverSignals(nullptr);
  leaveRuntime();
}

}  // namespace moonquake::lockstep
