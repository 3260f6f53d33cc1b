#include "engine/control/reception.h"

#include <fmt/core.h>

#include <array>

#include "engine/control/names.h"

namespace moonquake {
namespace {

/// A new stream has room for one short frame. If it has not, the initiator sees it close, and
/// dials again.
void sayAndHangUp(std::unique_ptr<Stream> stream, std::string_view frame) {
  while (!frame.empty()) {
    const std::array unsent = {std::as_bytes(std::span(frame))};
    const std::size_t sent = stream->write(unsent).bytes;
    if (sent == 0) return;
    frame.remove_prefix(sent);
  }
}

}  // namespace

Reception::Reception(const Runtime& runtime, Mailbox& mailbox)
    : runtime_(runtime), mailbox_(mailbox) {
  serve<CloseConnection>(lifetime_, [](Visitor& visitor, const CloseConnection& request, Empty&) {
    visitor.forget(request.connection);
    return Status();
  });
  serve<Notify>(lifetime_, [this](Visitor& visitor, const Notify& notify, Empty&) {
    return queueNotification(visitor.admission(), notify);
  });
}

Status Reception::open() {
  lobby_.emplace(runtime_, [this](std::unique_ptr<Stream> stream, const Frame& frame) {
    return admit(std::move(stream), frame);
  });
  return lobby_->open(runtime_.settings.listen, Purpose::kControl);
}

void Reception::close() {
  lobby_.reset();
  by_token_.clear();
  visitors_.clear();
}

std::string Reception::refusal(const Frame& request, const std::string& why) {
  return encodeFrame(MessageType::kRefusal, request.call, Refusal{why});
}

Status Reception::admit(std::unique_ptr<Stream> stream, const Frame& frame) {
  Hello hello;
  if (frame.type != Hello::kType || !wire::decode(frame.body, hello.preamble) ||
      hello.preamble.magic != kProtocolMagic) {
    return Status::InvalidArgument("a greeting that is not Moonquake's");
  }
  if (hello.preamble.version != kProtocolVersion) {
    const std::string why = fmt::format("{} speaks protocol version {}, and its caller version {}",
                                        runtime_.name, kProtocolVersion, hello.preamble.version);
    sayAndHangUp(std::move(stream), refusal(frame, why));
    return Status::InvalidArgument(why);
  }
  Address unused;
  if (!wire::decode(frame.body, hello) || !parseSegmentName(hello.name, unused).ok()) {
    return Status::InvalidArgument("a malformed greeting");
  }

  if (hello.target_name == runtime_.name) {
    openSession(std::move(stream), frame.call, hello);
  } else {
    // An initiator that knew us by two names would keep two sessions, and fence only within each.
    const Hello::Reply redirect{.name = runtime_.name, .identity = {runtime_.incarnation}};
    sayAndHangUp(std::move(stream), encodeFrame(MessageType::kReply, frame.call, redirect));
  }
  return {};
}

void Reception::openSession(std::unique_ptr<Stream> stream, std::uint64_t call,
                            const Hello& hello) {
  dismiss(hello.name);
  const std::shared_ptr<Admission> admission = admissions_.admit(hello.name, hello.incarnation);
  const Hello::Reply welcome{.name = runtime_.name,
                             .identity = {runtime_.incarnation, admission->number},
                             .token = runtime_.env.random()};
  auto visitor =
      std::make_unique<Visitor>(runtime_, *this, std::move(stream), admission, welcome.token);
  visitor->send(encodeFrame(MessageType::kReply, call, welcome));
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

void Reception::dismiss(const std::string& name) {
  const auto visitor = visitors_.find(name);
  if (visitor == visitors_.end()) return;
  by_token_.erase(visitor->second->token());
  visitors_.erase(visitor);
}

void Reception::fence(const std::string& name) {
  dismiss(name);
  if (admissions_.revoke(name)) return;
  runtime_.reporter.log(LogLevel::kWarning,
                        "fencePeer: no peer called " + name +
                            " holds a handle here; it takes the peer's own getSegmentName()");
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
