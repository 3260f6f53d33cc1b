#include "engine/control/control_server.h"

namespace moonquake {

ControlServer::ControlServer(const EngineRuntime& runtime, NotificationInbox& inbox)
    : runtime_(runtime), inbox_(inbox) {
  serve<CloseConnectionRequest>(
      lifetime_,
      [this](ServerSession& session, const CloseConnectionRequest& request, EmptyMessage&) {
        session.removeConnection(request.connection);
        return runtime_.stuck_connections.stopForInitiator(session.name());
      });
  serve<NotifyRequest>(lifetime_,
                       [this](ServerSession& session, const NotifyRequest& notify, EmptyMessage&) {
                         return queueNotification(session.admission(), notify);
                       });
}

Status ControlServer::open() {
  handshaker_.emplace(
      runtime_, [this](Handshaker::VerifiedClient client) { onClientVerified(std::move(client)); });
  return handshaker_->open();
}

void ControlServer::close() {
  handshaker_.reset();
  setNameLost(true);
}

void ControlServer::setNameLost(bool name_lost) {
  name_lost_ = name_lost;
  if (!name_lost) return;
  by_token_.clear();
  sessions_.clear();
}

std::string ControlServer::encodeErrorReply(const ControlFrame& request, const std::string& why) {
  return encodeFrame(MessageType::kErrorReply, request.call_id, ErrorReply{why});
}

void ControlServer::onClientVerified(Handshaker::VerifiedClient client) {
  if (name_lost_) return client.replyWithoutSession({});
  if (client.hello.target_name == runtime_.name) return openSession(std::move(client));
  // The client used an alias, so reply with our canonical name. An initiator that knew us by two
  // names would keep two sessions, and a fence in one would not cover the other.
  client.replyWithoutSession({.name = runtime_.name, .identity = {runtime_.incarnation}});
}

void ControlServer::openSession(Handshaker::VerifiedClient client) {
  const HelloRequest& hello = client.hello;
  // A successor's first handshake fences its predecessors. Later ones leave other incarnations
  // alone, since those may be live engines on other machines that have the same loopback name.
  const bool first = !admissions_.isAdmitted(hello.name, hello.incarnation);
  endSessions(hello.name, first ? std::nullopt : std::optional(hello.incarnation));
  // A reply would promise that no older write can land. Without one, the client reconnects.
  if (!runtime_.stuck_connections.stopForInitiator(hello.name).ok()) return;
  const std::shared_ptr<Admission> admission = admissions_.admit(hello.name, hello.incarnation);
  const HelloRequest::Reply reply{.name = runtime_.name,
                                  .identity = {runtime_.incarnation, admission->number},
                                  .token = runtime_.env.random()};
  auto session = std::make_unique<ServerSession>(runtime_, *this, std::move(client.stream),
                                                 client.keys, admission, reply.token);
  session->send(encodeFrame(MessageType::kReply, client.call_id, reply));
  by_token_[reply.token] = session.get();
  sessions_.emplace(hello.name, std::move(session));
}

bool ControlServer::dispatch(ServerSession& session, const ControlFrame& frame) {
  const auto entry = handlers_.find(frame.type);
  if (entry != handlers_.end() && entry->second.owner.alive()) {
    return entry->second.handle(session, frame);
  }
  session.send(encodeErrorReply(frame, "the target does not offer that service"));
  return true;
}

void ControlServer::endSession(ServerSession& session) {
  endSessions(std::string(session.name()), session.admission().incarnation);
}

void ControlServer::endSessions(const std::string& name, std::optional<std::uint64_t> incarnation) {
  for (auto [next, end] = sessions_.equal_range(name); next != end;) {
    const auto session = next++;
    if (incarnation && session->second->admission().incarnation != incarnation) continue;
    by_token_.erase(session->second->token());
    sessions_.erase(session);
  }
}

Status ControlServer::fence(const std::string& name, const std::string& alias) {
  endSessions(name);
  admissions_.revoke(name, alias);
  return runtime_.stuck_connections.stopForInitiator(name);
}

ServerSession* ControlServer::findByToken(std::uint64_t token) {
  const auto session = by_token_.find(token);
  return session == by_token_.end() ? nullptr : session->second;
}

void ControlServer::forEachSession(const std::function<void(ServerSession&)>& visit) {
  for (const auto& [name, session] : sessions_) visit(*session);
}

Status ControlServer::queueNotification(Admission& sender, const NotifyRequest& notify) {
  std::set<std::uint64_t>& queued = sender.queued_notifications;
  queued.erase(queued.begin(), queued.lower_bound(notify.oldest_pending));
  if (queued.contains(notify.number)) return {};
  Status status = inbox_.put({notify.name, notify.msg});
  if (status.ok()) queued.insert(notify.number);
  return status;
}

}  // namespace moonquake
