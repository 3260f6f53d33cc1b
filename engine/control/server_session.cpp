#include "engine/control/server_session.h"

#include <algorithm>
#include <cerrno>

#include "engine/control/control_server.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxConnections = 256;

}  // namespace

Visitor::Visitor(const Runtime& runtime, Reception& reception, std::unique_ptr<Stream> stream,
                 const std::optional<Seal>& seal, std::shared_ptr<Admission> admission,
                 std::uint64_t token)
    : runtime_(runtime),
      reception_(reception),
      admission_(std::move(admission)),
      token_(token),
      channel_(runtime.network, std::move(stream), Channel::Role::kTarget, *this) {
  channel_.setSeal(seal);
}

Visitor::~Visitor() {
  while (!connections_.empty()) forget(connections_.begin()->first);
}

Status Visitor::adopt(std::uint64_t id, std::unique_ptr<InboundConnection> connection) {
  if (connections_.size() == kMaxConnections) {
    return Status::TooManyRequests("the session has too many data connections");
  }
  if (!connections_.try_emplace(id, std::move(connection)).second) {
    return Status::InvalidArgument("the session already has a connection of that number");
  }
  return {};
}

InboundConnection* Visitor::connection(std::uint64_t id) {
  const auto entry = connections_.find(id);
  return entry == connections_.end() ? nullptr : entry->second.get();
}

bool Visitor::any(const std::function<bool(const InboundConnection&)>& condition) const {
  return std::ranges::any_of(connections_,
                             [&](const auto& entry) { return condition(*entry.second); });
}

bool Visitor::forget(std::uint64_t id) {
  const auto entry = connections_.extract(id);
  RetryStop retry = entry ? entry.mapped()->stop() : nullptr;
  if (!retry) return true;
  runtime_.stuck.add({entry.mapped()->transport(), name(), granted_, std::move(retry)});
  return false;
}

void Visitor::close(ConnectionClosed notice) {
  notice.stuck = !forget(notice.connection);
  send(encodeFrame(ConnectionClosed::kType, 0, notice));
}

void Visitor::closeAll(TransportType transport) {
  closeIf([transport](const InboundConnection& c) { return c.transport() == transport; },
          "the target's transport stopped");
}

void Visitor::withdraw(std::uint64_t region) {
  // The notice goes first, so that the initiator drops the keys before it connects again.
  if (granted(region)) send(encodeFrame(RegionRevoked::kType, 0, RegionRevoked{region}));
  closeIf([region](const InboundConnection& c) { return c.mayTouch(region); },
          "the target unregistered a buffer");
  granted_.erase(region);
}

void Visitor::closeIf(const std::function<bool(const InboundConnection&)>& condition,
                      const std::string& why) {
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto& [id, connection] = *next++;
    if (condition(*connection)) close({.connection = id, .why = why});
  }
}

bool Visitor::onFrame(const Frame& frame) { return reception_.answer(*this, frame); }

void Visitor::onBroken(int error, const std::string& why) {
  if (error == EPROTO) {
    runtime_.reporter.emit({.type = EventType::kMessageRejected, .peer = name(), .detail = why});
  }
  reception_.dismiss(*this);
}

}  // namespace moonquake
