#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "engine/control/admission_table.h"
#include "engine/control/control_connection.h"
#include "engine/control/engine_runtime.h"
#include "engine/control/messages.h"
#include "engine/control/stuck_connections.h"

namespace moonquake {

class ControlServer;

/// The target's end of a data connection.
class InboundConnection {
 public:
  virtual ~InboundConnection() = default;
  /// This is called just before the connection is destroyed. Returns null if nothing can land
  /// through it afterwards, and otherwise a function that retries the stop.
  virtual StopRetrier stop() { return nullptr; }
  virtual TransportType transport() const = 0;
  /// Whether it could read or write the region without any further check by the target.
  virtual bool mayAccess(std::uint64_t region) const = 0;
};

/// The target's end of a session. It owns the session's data connections, so they close with it.
/// Belongs to the network executor.
class ServerSession final : private ControlConnection::Delegate {
 public:
  ServerSession(const EngineRuntime& runtime, ControlServer& server, std::unique_ptr<Stream> stream,
                const std::optional<SessionKeys>& keys, std::shared_ptr<Admission> admission,
                std::uint64_t token);
  ~ServerSession() override;

  const std::string& name() const { return admission_->name; }
  Admission& admission() { return *admission_; }
  std::uint64_t token() const { return token_; }
  /// Empty without an `auth_token`.
  const std::optional<SessionKeys>& sessionKeys() const { return control_.sessionKeys(); }

  void send(const std::string& frame) { control_.send(frame); }

  /// `id` is the number that the initiator gave the connection.
  Status addConnection(std::uint64_t id, std::unique_ptr<InboundConnection> connection);
  /// Returns null if there is no such connection.
  InboundConnection* connection(std::uint64_t id);
  bool anyConnection(const std::function<bool(const InboundConnection&)>& condition) const;
  /// Closes a connection without a notice, since the initiator already knows. Returns false if the
  /// connection is stuck.
  bool removeConnection(std::uint64_t id);
  /// Closes a connection, and sends the notice to the initiator.
  void closeConnection(ConnectionClosedNotice notice);
  void closeConnections(TransportType transport);

  /// Records that the initiator holds keys with which it can access the region without the target's
  /// CPU.
  void recordKeyGrant(std::uint64_t region) { granted_regions_.insert(region); }
  bool hasKeysFor(std::uint64_t region) const { return granted_regions_.contains(region); }
  /// Afterwards no connection of this session accesses the region, unless it is stuck.
  void revokeRegion(std::uint64_t region);

 private:
  bool onFrame(const ControlFrame& frame) override;
  void onBroken(int error, const std::string& why) override;
  void closeIf(const std::function<bool(const InboundConnection&)>& condition,
               const std::string& why);

  const EngineRuntime& runtime_;
  ControlServer& server_;
  const std::shared_ptr<Admission> admission_;
  const std::uint64_t token_;
  const GaugeContribution session_count_{runtime_.reporter.counters().sessions, 1};
  ControlConnection control_;
  std::set<std::uint64_t> granted_regions_;
  std::map<std::uint64_t, std::unique_ptr<InboundConnection>> connections_;
};

}  // namespace moonquake
