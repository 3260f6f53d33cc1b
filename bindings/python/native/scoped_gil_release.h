// Releases and reacquires Python's GIL, on threads that may outlive the interpreter.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include "bindings/common/engine_adapter.h"

namespace moonquake::bindings {

/// Releases the GIL for its lifetime.
class ScopedGilRelease {
 public:
  ScopedGilRelease() = default;
  ~ScopedGilRelease() { reacquire(); }

  ScopedGilRelease(const ScopedGilRelease&) = delete;
  ScopedGilRelease& operator=(const ScopedGilRelease&) = delete;

  /// Returns a check that runs Python's signal handlers, and is true if one raised. The exception
  /// stays pending.
  InterruptCheck interruptCheck() {
    return [this] {
      reacquire();
      const bool raised = PyErr_CheckSignals() != 0;
      thread_state_ = PyEval_SaveThread();
      return raised;
    };
  }

 private:
  /// An exiting interpreter ends a thread that asks for the GIL by unwinding its stack. Unwinding
  /// through C++ would abort the process, so the thread blocks here forever instead.
  void reacquire() {
    try {
      PyEval_RestoreThread(thread_state_);
    } catch (...) {
      for (;;) pause();
    }
  }

  PyThreadState* thread_state_ = PyEval_SaveThread();
};

}  // namespace moonquake::bindings
