#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <memory>

namespace moonquake {

/// Countdown barriers for operations that every transport must confirm, such as unregistering or
/// fencing. Uninstalling the transports completes all the barriers, so a transport that replies
/// late, or never, neither hangs a caller nor calls into a destroyed engine. Thread-safe.
class TransportBarriers {
 public:
  TransportBarriers();

  /// Returns a callback to be called `count` times, on any threads. After the last call, `done`
  /// gets the first error, or OK. `done` runs under a lock, so it must not be a user's callback.
  StatusCallback makeBarrier(std::size_t count, StatusCallback done);

  /// Completes every barrier with the result of uninstalling the transports. If that is OK, later
  /// barriers complete at their first call.
  void finishAll(const Status& uninstall_status);

 private:
  struct SharedState;
  std::shared_ptr<SharedState> state_;
};

}  // namespace moonquake
