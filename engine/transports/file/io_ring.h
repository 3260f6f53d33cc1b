#pragma once

#include <liburing.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "engine/control/engine_runtime.h"
#include "engine/util/deferred_work.h"

namespace moonquake::file {

/// An io_uring instance. Belongs to the network executor.
class IoRing {
 public:
  /// Gets the operation's result: a byte count, a descriptor, or a negated errno. The handler must
  /// own all the memory that the kernel accesses for the operation.
  using CompletionHandler = std::function<void(int result)>;

  /// `on_room` runs whenever the ring may have room again.
  IoRing(const EngineRuntime& runtime, Closure on_room);
  /// Leaks the memory of operations that `cancelAll` could not end, since the kernel may still use
  /// it.
  ~IoRing();

  IoRing(const IoRing&) = delete;
  IoRing& operator=(const IoRing&) = delete;

  /// Does nothing if the ring is already open. No resource is held until this succeeds.
  Status open();
  bool hasRoom() const;
  /// Requires `hasRoom()`. The operation is submitted at the end of the executor's current turn.
  void add(const std::function<void(io_uring_sqe*)>& prepare, CompletionHandler handler);
  /// Cancels every operation, and waits for them for at most `control_timeout`. The handlers of
  /// those that complete are run, and must not add operations.
  void cancelAll();

 private:
  void submit();
  void reap();
  void cancelAndWait();

  const EngineRuntime& runtime_;
  const Closure on_room_;
  io_uring ring_{};
  std::unique_ptr<Watch> watch_;  ///< Null until the ring is open.
  std::unique_ptr<Timer> retry_timer_;
  std::map<std::uint64_t, CompletionHandler> handlers_;
  std::uint64_t last_user_data_ = 0;
  DeferredWork submit_;
};

}  // namespace moonquake::file
