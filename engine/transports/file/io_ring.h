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
class Ring {
 public:
  /// Gets the operation's result: a count or a descriptor, or minus an errno. It owns whatever the
  /// kernel touches for the operation.
  using Handler = std::function<void(int result)>;

  /// `on_room` runs when there may be room again.
  Ring(const Runtime& runtime, Closure on_room);
  /// The memory of operations that `cancelAll` has not ended is left to the kernel.
  ~Ring();

  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  /// Harmless if it is open. Nothing is held until this has succeeded.
  Status open();
  bool hasRoom() const;
  /// There must be room. The operation starts at the end of this turn.
  void add(const std::function<void(io_uring_sqe*)>& prepare, Handler handler);
  /// Cancels every operation and waits for it, for at most `control_timeout`. The handlers of those
  /// that return are run, and must add nothing.
  void cancelAll();

 private:
  void submit();
  void reap();
  void cancelAndWait();

  const Runtime& runtime_;
  const Closure on_room_;
  io_uring ring_{};
  std::unique_ptr<Watch> watch_;  ///< Null until it is open.
  std::unique_ptr<Timer> retry_timer_;
  std::map<std::uint64_t, Handler> handlers_;
  std::uint64_t added_ = 0;
  Deferred submit_;
};

}  // namespace moonquake::file
