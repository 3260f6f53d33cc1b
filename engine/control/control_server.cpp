#include "engine/control/control_server.h"

namespace moonquake {

Reception::Reception(const Runtime& runtime, Mailbox& mailbox)
    : runtime_(runtime), mailbox_(mailbox) {
  serve<CloseConnection>(lifetime_,
                         [this](Visitor& visitor, const CloseConnection& request, Empty&) {
                           visitor.forget(request.connection);
                           return runtime_.stuck.stopFrom(visitor.name());
                         });
  serve<Notify>(lifetime_, [this](Visitor& visitor, const Notify& notify, Empty&) {
    return queueNotification(visitor.admission(), notify);
  });
}

Status Reception::open() {
  porch_.emplace(runtime_, [this](Porch::Caller caller) { admit(std::move(caller)); });
  return porch_->open();
}

void Reception::close() {
  porch_.reset();
  setNameless(true);
}

void Reception::setNameless(bool nameless) {
  nameless_ = nameless;
  if (!nameless) return;
  by_token_.clear();
  visitors_.clear();
}

std::string Reception::refusal(const Frame& request, const std::string& why) {
  return encodeFrame(MessageType::kRefusal, request.call, Refusal{why});
}

void Reception::admit(Porch::Caller caller) {
  if (nameless_) return caller.sendAway({});
  if (caller.hello.target_name == runtime_.name) return openSession(std::move(caller));
  // An initiator that knew us by two names would keep two sessions, and fence only within each.
  caller.sendAway({.name = runtime_.name, .identity = {runtime_.incarnation}});
}

void Reception::openSession(Porch::Caller caller) {
  const Hello& hello = caller.hello;
  // A successor's first greeting fences its predecessors. Later ones leave other incarnations
  // alone, since those may be live engines on other machines that have the same loopback name.
  const bool first = !admissions_.stands(hello.name, hello.incarnation);
  endSessions(hello.name, first ? std::nullopt : std::optional(hello.incarnation));
  // An answer would say that nothing older can land. Without one, the caller dials again.
  if (!runtime_.stuck.stopFrom(hello.name).ok()) return;
  const std::shared_ptr<Admission> admission = admissions_.admit(hello.name, hello.incarnation);
  const Hello::Reply welcome{.name = runtime_.name,
                             .identity = {runtime_.incarnation, admission->number},
                             .token = runtime_.env.random()};
  auto visitor = std::make_unique<Visitor>(runtime_, *this, std::move(caller.stream), caller.seal,
                                           admission, welcome.token);
  visitor->send(encodeFrame(MessageType::kReply, caller.call, welcome));
  by_token_[welcome.token] = visitor.get();
  visitors_.emplace(hello.name, std::move(visitor));
}

bool Reception::answer(Visitor& visitor, const Frame& frame) {
  const auto service = services_.find(frame.type);
  if (service != services_.end() && service->second.owner.alive()) {
    return service->second.answer(visitor, frame);
  }
  visitor.send(refusal(frame, "the target does not offer that service"));
  return true;
}

void Reception::dismiss(Visitor& visitor) {
  endSessions(std::string(visitor.name()), visitor.admission().incarnation);
}

void Reception::endSessions(const std::string& name, std::optional<std::uint64_t> incarnation) {
  for (auto [next, end] = visitors_.equal_range(name); next != end;) {
    const auto visitor = next++;
    if (incarnation && visitor->second->admission().incarnation != incarnation) continue;
    by_token_.erase(visitor->second->token());
    visitors_.erase(visitor);
  }
}

Status Reception::fence(const std::string& name, const std::string& alias) {
  endSessions(name);
  admissions_.revoke(name, alias);
  return runtime_.stuck.stopFrom(name);
}

Visitor* Reception::findByToken(std::uint64_t token) {
  const auto visitor = by_token_.find(token);
  return visitor == by_token_.end() ? nullptr : visitor->second;
}

void Reception::forEachVisitor(const std::function<void(Visitor&)>& visit) {
  for (const auto& [name, visitor] : visitors_) visit(*visitor);
}

Status Reception::queueNotification(Admission& sender, const Notify& notify) {
  std::set<std::uint64_t>& queued = sender.notifications;
  queued.erase(queued.begin(), queued.lower_bound(notify.oldest));
  if (queued.contains(notify.number)) return {};
  Status status = mailbox_.put({notify.name, notify.msg});
  if (status.ok()) queued.insert(notify.number);
  return status;
}

}  // namespace moonquake
