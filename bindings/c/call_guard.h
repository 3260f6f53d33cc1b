// What every function of the C interface does on its way in and out.
#pragma once

#include <transfer_engine_c.h>

#include <exception>
#include <string_view>

#include "bindings/c/engine_instance.h"

namespace moonquake::bindings {

/// One line on standard error, which is the only way that the interface has to give a cause.
void complain(const char* function, std::string_view cause) noexcept;
/// The same, unless the instance's `log_level` hides warnings. OK says nothing.
void warn(Instance& instance, const char* function, const Status& status);
/// For where no error can be returned, so it complains at any `log_level`. In a forked child it
/// does nothing.
void shutDownOrComplain(Instance& instance, const char* function);

/// Runs `body`, which returns whether it succeeded, and stops its exceptions.
template <typename Body>
bool guarded(const char* function, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    complain(function, error.what());
    return false;
  }
}

/// Runs `body`, which takes the handle's Instance and returns a Status. False on any failure.
template <typename Body>
bool call(const char* function, transfer_engine_t handle, const Body& body) {
  return guarded(function, [&] {
    const std::shared_ptr<Instance> instance = Instance::find(handle);
    if (!instance) {
      complain(function, "the engine is unknown: it was destroyed, or never created");
      return false;
    }
    Status status = instance->node().checkProcess();
    if (status.ok()) status = body(*instance);
    warn(*instance, function, status);
    return status.ok();
  });
}

}  // namespace moonquake::bindings
