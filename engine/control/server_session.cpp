#include "engine/control/server_session.h"

#include <algorithm>
#include <cerrno>

#include "engine/control/control_server.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxConnections = 256;

}  // namespace

ServerSession::ServerSession(const EngineRuntime& runtime, ControlServer& server,
                             std::unique_ptr<Stream> stream, const std::optional<SessionKeys>& keys,
                             std::shared_ptr<Admission> admission, std::uint64_t token)
    : runtime_(runtime),
      server_(server),
      admission_(std::move(admission)),
      token_(token),
      control_(runtime.network, std::move(stream), ControlConnection::Role::kTarget, *this) {
  control_.setSessionKeys(keys);
}

ServerSession::~ServerSession() {
  while (!connections_.empty()) removeConnection(connections_.begin()->first);
}

Status ServerSession::addConnection(std::uint64_t id,
                                    std::unique_ptr<InboundConnection> connection) {
  if (connections_.size() == kMaxConnections) {
    return Status::TooManyRequests("the session has too many data connections");
  }
  if (!connections_.try_emplace(id, std::move(connection)).second) {
    return Status::InvalidArgument("the session already has a connection of that number");
  }
  return {};
}

InboundConnection* ServerSession::connection(std::uint64_t id) {
  const auto entry = connections_.find(id);
  return entry == connections_.end() ? nullptr : entry->second.get();
}

bool ServerSession::anyConnection(
    const std::function<bool(const InboundConnection&)>& condition) const {
  return std::ranges::any_of(connections_,
                             [&](const auto& entry) { return condition(*entry.second); });
}

bool ServerSession::removeConnection(std::uint64_t id) {
  const auto entry = connections_.extract(id);
  StopRetrier retry = entry ? entry.mapped()->stop() : nullptr;
  if (!retry) return true;
  runtime_.stuck_connections.add(
      {entry.mapped()->transport(), name(), granted_regions_, std::move(retry)});
  return false;
}

void ServerSession::closeConnection(ConnectionClosedNotice notice) {
  notice.stuck = !removeConnection(notice.connection);
  send(encodeFrame(ConnectionClosedNotice::kType, 0, notice));
}

void ServerSession::closeConnections(TransportType transport) {
  closeIf([transport](const InboundConnection& c) { return c.transport() == transport; },
          "the target's transport stopped");
}

void ServerSession::revokeRegion(std::uint64_t region) {
  // The notice goes first, so that the initiator drops its keys before it reconnects.
  if (hasKeysFor(region))
    send(encodeFrame(RegionRevokedNotice::kType, 0, RegionRevokedNotice{region}));
  closeIf([region](const InboundConnection& c) { return c.mayAccess(region); },
          "the target unregistered a buffer");
  granted_regions_.erase(region);
}

void ServerSession::closeIf(const std::function<bool(const InboundConnection&)>& condition,
                            const std::string& why) {
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto& [id, connection] = *next++;
    if (condition(*connection)) closeConnection({.connection = id, .why = why});
  }
}

bool ServerSession::onFrame(const ControlFrame& frame) { return server_.dispatch(*this, frame); }

void ServerSession::onBroken(int error, const std::string& why) {
  if (error == EPROTO) {
    runtime_.reporter.emit({.type = EventType::kMessageRejected, .peer = name(), .detail = why});
  }
  server_.endSession(*this);
}

}  // namespace moonquake
