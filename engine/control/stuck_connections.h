#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <set>
#include <string>

#include "engine/util/backoff.h"
#include "engine/util/event_reporter.h"

namespace moonquake {

/// Tries again to stop a closed connection. It returns OK once the connection can access no more
/// memory, and otherwise says why it still can.
using StopRetrier = std::function<Status()>;

/// Data connections that the engine has closed, but that the device failed to stop, so that they
/// may still move data. Each is retried with backoff until it stops. An operation that promises
/// that memory is no longer accessed checks here first, and fails while one of these could access
/// it. Belongs to the network executor.
class StuckConnections {
 public:
  struct StuckConnection {
    TransportType transport = UNSPEC;
    std::string initiator;            ///< Empty if this engine is the initiator.
    std::set<std::uint64_t> regions;  ///< The local regions that it may access.
    StopRetrier retry;
    Closure on_stopped{};
  };

  StuckConnections(Env& env, Executor& network, const EventReporter& reporter)
      : env_(env), network_(network), reporter_(reporter) {}

  void add(StuckConnection connection);
  bool empty() const { return connections_.empty(); }

  // Each of these retries every connection. It fails if one that matches its arguments is still
  // stuck.
  Status stopForInitiator(const std::string& initiator);
  Status stopForRegion(TransportType transport, std::uint64_t region);

  /// Drops a transport's connections when the engine is destroyed. Their `on_stopped` never runs.
  void forget(TransportType transport);

 private:
  Status retryAll(const std::function<bool(const StuckConnection&)>& is_relevant);

  Env& env_;
  Executor& network_;
  const EventReporter& reporter_;
  std::list<StuckConnection> connections_;
  /// The maximum is well below the time within which a task must end after its deadline.
  Backoff backoff_{std::chrono::milliseconds(1), std::chrono::milliseconds(32)};
  std::unique_ptr<Timer> timer_;  ///< Null until it is first needed.
};

}  // namespace moonquake
