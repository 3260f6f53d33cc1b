#include "engine/control/client_session.h"

#include <cerrno>

#include "engine/util/text/quantity.h"

namespace moonquake {

Session::Session(const Runtime& runtime, const Address& address, Session::Owner& owner)
    : runtime_(runtime),
      owner_(owner),
      channel_(runtime.network, runtime.network.connect(address, Purpose::kControl),
               Channel::Role::kInitiator, *this),
      timer_(runtime.network.makeTimer([this] { checkSilence(); })) {
  if (!runtime.settings.auth_token.empty()) knock();
}

void Session::knock() {
  const KeyShare share(runtime_.env);
  const auto answered = [this, share](const Status& status, const Knock::Reply& reply) {
    if (!status.ok()) return owner_.onSessionBroken(EKEYREJECTED, status.message());
    channel_.setSeal(share.agree(Side::kInitiator, reply.key, runtime_.settings.auth_token));
    if (!seal()) return owner_.onSessionBroken(EPROTO, "a key that cannot be used");
    sendHeld();
  };
  call(Knock{{}, share.offer()}, lifetime_, answered);
  held_.emplace();
}

void Session::holdCalls(Duration time) {
  if (held_) return;
  held_.emplace();
  hold_timer_ = runtime_.network.makeTimer([this] { sendHeld(); });
  hold_timer_->arm(runtime_.env.now() + time);
}

void Session::sendHeld() {
  for (const std::string& frame : *held_) channel_.send(frame);
  held_.reset();
  hold_timer_.reset();
}

void Session::send(const std::string& frame, ReplyHandler handler) {
  if (unanswered_.empty()) {
    silent_since_ = runtime_.env.now();
    bytes_heard_ = channel_.receivedBytes();
  }
  if (!std::exchange(timer_armed_, true)) {
    timer_->arm(silent_since_ + runtime_.settings.control_timeout);
  }
  unanswered_.push_back(std::move(handler));
  if (held_) return held_->push_back(frame);
  channel_.send(frame);
}

bool Session::onFrame(const Frame& frame) {
  if (hold_timer_) sendHeld();
  silent_since_ = runtime_.env.now();
  bytes_heard_ = channel_.receivedBytes();
  if (frame.type != MessageType::kReply && frame.type != MessageType::kRefusal) {
    return owner_.onNotice(frame);
  }
  if (unanswered_.empty() || frame.call != calls_made_ - unanswered_.size() + 1) return false;

  const ReplyHandler handler = std::move(unanswered_.front());
  unanswered_.pop_front();
  if (frame.type == MessageType::kReply) return handler(Status(), frame.body);
  Refusal refusal;
  return wire::decode(frame.body, refusal) && handler(Status::Unavailable(refusal.why), {});
}

void Session::checkSilence() {
  // If it is this process that stalled, the answer is already waiting.
  const Lifetime::Witness self = lifetime_.witness();
  channel_.service();
  if (!self.alive()) return;

  timer_armed_ = !unanswered_.empty();
  if (!timer_armed_) return;
  const TimePoint now = runtime_.env.now();
  if (std::exchange(bytes_heard_, channel_.receivedBytes()) != channel_.receivedBytes()) {
    silent_since_ = now;  // Part of a long reply.
  }
  const Duration limit = runtime_.settings.control_timeout;
  if (now < silent_since_ + limit) return timer_->arm(silent_since_ + limit);
  owner_.onSessionBroken(ETIMEDOUT, "no answer in " + text::formatDuration(limit));
}

}  // namespace moonquake
