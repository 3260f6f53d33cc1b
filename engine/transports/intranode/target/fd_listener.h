#pragma once

#include <moonquake/env.h>

#include <deque>
#include <memory>
#include <optional>

#include "engine/platform/os/socket.h"
#include "engine/transports/intranode/target/messages.h"

namespace moonquake::intranode {

/// Listens on the Unix socket over which local peers receive file descriptors. Anyone in the
/// network namespace can connect, so a connection is sent nothing until a session presents its
/// ticket. Belongs to the network executor.
class FdListener {
 public:
  /// A connection that no session claims is closed after `timeout`.
  FdListener(Env& env, Executor& executor, Duration timeout);

  Status open();
  const FdListenerAddress& address() const { return address_; }

  /// Accepts the connections in the backlog. Nothing watches the socket, so a client cannot wake
  /// this engine.
  void acceptPending();
  /// Returns the connection that sent this ticket, or an empty socket if there is none.
  os::Socket take(const AttachTicket& ticket);

 private:
  struct PendingConnection {
    os::Socket socket;
    TimePoint deadline;
    std::optional<AttachTicket> ticket{};
  };

  static void readTicket(PendingConnection& pending);
  /// Accepts connections until one has sent that ticket, and returns it if one has.
  os::Socket acceptUntil(const AttachTicket* ticket);
  void closeTimedOut();

  Env& env_;
  const Duration timeout_;
  FdListenerAddress address_;
  os::Socket listener_;
  std::deque<PendingConnection> pending_;  ///< The oldest connection is first.
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake::intranode
