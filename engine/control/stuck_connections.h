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

/// Tries again to stop a closed connection. OK once it touches no more memory; else why it may.
using RetryStop = std::function<Status()>;

/// Data connections that the engine has closed, but whose device refused to stop and may still move
/// bytes. Each is retried until it stops. A call that promises that memory is left alone asks here
/// first, and fails while one of these could touch it. Belongs to the network executor.
class StuckConnections {
 public:
  struct Connection {
    TransportType transport = UNSPEC;
    std::string initiator;            ///< Empty if that is this engine.
    std::set<std::uint64_t> regions;  ///< The registrations of this engine that it may touch.
    RetryStop retry;
    Closure on_stopped{};
  };

  StuckConnections(Env& env, Executor& network, const Reporter& reporter)
      : env_(env), network_(network), reporter_(reporter) {}

  void add(Connection connection);
  bool empty() const { return connections_.empty(); }

  // Each retries them all, and gives the error of one that it is about and that is still stuck.
  Status stopFrom(const std::string& initiator);
  Status stopTouching(TransportType transport, std::uint64_t region);

  /// For an engine that is being destroyed. Their `on_stopped` never runs.
  void forget(TransportType transport);

 private:
  Status stop(const std::function<bool(const Connection&)>& matters);

  Env& env_;
  Executor& network_;
  const Reporter& reporter_;
  std::list<Connection> connections_;
  /// Its cap is well within the time in which a task must end after its deadline.
  Backoff backoff_{std::chrono::milliseconds(1), std::chrono::milliseconds(32)};
  std::unique_ptr<Timer> timer_;  ///< Null until it is needed.
};

}  // namespace moonquake
