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

class Reception;

/// The target's end of a data connection.
class InboundConnection {
 public:
  virtual ~InboundConnection() = default;
  /// Just before it is destroyed. Null if nothing lands through it after that.
  virtual RetryStop stop() { return nullptr; }
  virtual TransportType transport() const = 0;
  /// Whether it could read or write the region without asking again.
  virtual bool mayTouch(std::uint64_t region) const = 0;
};

/// The target's end of a session. It owns the session's data connections, so they end with it.
/// Belongs to the network executor.
class Visitor final : private Channel::Owner {
 public:
  Visitor(const Runtime& runtime, Reception& reception, std::unique_ptr<Stream> stream,
          const std::optional<Seal>& seal, std::shared_ptr<Admission> admission,
          std::uint64_t token);
  ~Visitor() override;

  const std::string& name() const { return admission_->name; }
  Admission& admission() { return *admission_; }
  std::uint64_t token() const { return token_; }
  /// None without an `auth_token`.
  const std::optional<Seal>& seal() const { return channel_.seal(); }

  void send(const std::string& frame) { channel_.send(frame); }

  /// `id` is the initiator's name for the connection.
  Status adopt(std::uint64_t id, std::unique_ptr<InboundConnection> connection);
  /// Null if there is none.
  InboundConnection* connection(std::uint64_t id);
  bool any(const std::function<bool(const InboundConnection&)>& condition) const;
  /// For a connection whose initiator already knows. False if it is stuck.
  bool forget(std::uint64_t id);
  /// Closes a connection, and tells the initiator.
  void close(ConnectionClosed notice);
  void closeAll(TransportType transport);

  /// Records that the initiator holds keys with which it can reach the region unseen.
  void grant(std::uint64_t region) { granted_.insert(region); }
  bool granted(std::uint64_t region) const { return granted_.contains(region); }
  /// Afterwards nothing of this session touches the region, unless it is stuck.
  void withdraw(std::uint64_t region);

 private:
  bool onFrame(const Frame& frame) override;
  void onBroken(int error, const std::string& why) override;
  void closeIf(const std::function<bool(const InboundConnection&)>& condition,
               const std::string& why);

  const Runtime& runtime_;
  Reception& reception_;
  const std::shared_ptr<Admission> admission_;
  const std::uint64_t token_;
  const Share counted_{runtime_.reporter.counters().sessions, 1};
  Channel channel_;
  std::set<std::uint64_t> granted_;
  std::map<std::uint64_t, std::unique_ptr<InboundConnection>> connections_;
};

}  // namespace moonquake
