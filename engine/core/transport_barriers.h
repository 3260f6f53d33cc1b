#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <memory>

namespace moonquake {

/// What the engine is waiting for its transports to finish. Uninstalling finishes all of it, so a
/// transport that answers late, or never, neither hangs a caller nor reaches a dead engine.
/// Thread-safe.
class Waits {
 public:
  Waits();

  /// A callback for `count` callers on any threads. After the last, `done` gets the first error. It
  /// runs under a lock, so it must not be the user's.
  StatusCallback afterAll(std::size_t count, StatusCallback done);

  /// With the outcome of uninstalling the transports. If that is OK, later waits end with their
  /// first answer.
  void finishAll(const Status& uninstalled);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace moonquake
