#pragma once

#include <moonquake/env.h>

#include <deque>
#include <memory>
#include <optional>

#include "engine/platform/os/socket.h"
#include "engine/transports/intranode/target/messages.h"

namespace moonquake::nearby {

/// The Unix socket at which neighbours call. Anyone in the network namespace can, so a caller is
/// sent nothing until a session names its ticket. Belongs to the network executor.
class Door {
 public:
  /// A caller that no session claims is dropped after `patience`.
  Door(Env& env, Executor& executor, Duration patience);

  Status open();
  const DoorAddress& address() const { return address_; }

  /// Takes in those who wait. Nothing watches the socket, so callers cannot wake this engine.
  void gather();
  /// None if nobody has brought that ticket.
  os::Socket take(const Ticket& ticket);

 private:
  struct Caller {
    os::Socket socket;
    TimePoint deadline;
    std::optional<Ticket> ticket{};
  };

  static void hear(Caller& caller);
  /// Stops at the caller with that ticket, if there is one, and returns it.
  os::Socket acceptUntil(const Ticket* wanted);
  void expire();

  Env& env_;
  const Duration patience_;
  DoorAddress address_;
  os::Socket listener_;
  std::deque<Caller> callers_;  ///< Oldest first.
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake::nearby
