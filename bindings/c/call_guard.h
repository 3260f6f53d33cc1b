// The checks and the error reporting that wrap every function of the C interface.
#pragma once

#include <transfer_engine_c.h>

#include <exception>
#include <string_view>

#include "bindings/c/engine_instance.h"

namespace moonquake::bindings {

/// Prints one line to standard error, which is the C interface's only way to report a cause.
void printError(const char* function, std::string_view cause) noexcept;
/// Prints a failed `status`, unless the instance's `log_level` hides warnings.
void warnIfFailed(EngineInstance& instance, const char* function, const Status& status);
/// Shuts the engine down for a caller that cannot return an error, so a failure is printed at any
/// `log_level`. It does nothing in a forked child.
void shutDownOrPrintError(EngineInstance& instance, const char* function);

/// Runs `body`, which returns whether it succeeded. An exception is printed and counts as a
/// failure.
template <typename Body>
bool catchExceptions(const char* function, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    printError(function, error.what());
    return false;
  }
}

/// Runs `body`, which takes the handle's EngineInstance and returns a Status. Returns false on any
/// failure.
template <typename Body>
bool callEngine(const char* function, transfer_engine_t handle, const Body& body) {
  return catchExceptions(function, [&] {
    const std::shared_ptr<EngineInstance> instance = EngineInstance::find(handle);
    if (!instance) {
      printError(function, "the engine is unknown: it was destroyed, or never created");
      return false;
    }
    Status status = instance->adapter().checkNotForked();
    if (status.ok()) status = body(*instance);
    warnIfFailed(*instance, function, status);
    return status.ok();
  });
}

}  // namespace moonquake::bindings
