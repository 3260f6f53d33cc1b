// Leaving and re-entering the interpreter, on threads that may outlive it.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include "bindings/common/engine_adapter.h"

namespace moonquake::bindings {

/// Releases the GIL while it exists.
class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil() { enter(); }

  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Runs Python's signal handlers, and says whether one raised. Its exception stays pending.
  Interrupted interrupted() {
    return [this] {
      enter();
      const bool raised = PyErr_CheckSignals() != 0;
      thread_ = PyEval_SaveThread();
      return raised;
    };
  }

 private:
  /// Python ends a thread that asks for the GIL while it exits, by unwinding its stack. Through C++
  /// that would abort the process, so the thread stops here instead.
  void enter() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      for (;;) pause();
    }
  }

  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace moonquake::bindings
