#include "engine/transports/tcp/tcp_responder.h"

#include <cerrno>

namespace moonquake::tcp {

Responder::Responder(const Runtime& runtime, NetTransport& transport, Visitor& visitor,
                     std::uint64_t id, std::unique_ptr<Stream> stream, const Word128& proof)
    : runtime_(runtime),
      transport_(transport),
      visitor_(visitor),
      id_(id),
      pipe_(runtime.env, runtime.network, std::move(stream), *this) {
  Header joined = headerWith(Op::kJoined, proof);
  joined.time = toTargetTime(runtime.env.now());
  pipe_.queue(joined);
}

bool Responder::mayTouch(std::uint64_t region) const {
  return writing_to_ == region || pipe_.sendsFrom(region);
}

Op Responder::judge(const Header& request) const {
  const ServedBuffer* buffer = transport_.findBuffer(request.region);
  if (buffer == nullptr) return Op::kStale;
  if (!buffer->holds(request.address, request.length)) return Op::kOutOfRange;
  const bool allowed = permits(buffer->perm, request.op != Op::kRead);
  return allowed && !buffer->staged ? Op::kDone : Op::kDenied;
}

std::optional<Pipe::Landing> Responder::onHeader(const Header& request) {
  if (request.op != Op::kWrite && request.op != Op::kRead && request.op != Op::kAskTime)
    return std::nullopt;
  if (request.length > kMaxPayloadBytes || pipe_.unsentMessages() > kMaxUnanswered) {
    return std::nullopt;
  }
  verdict_ = request.op == Op::kAskTime ? Op::kExpired : judge(request);
  if (request.op != Op::kWrite) return Pipe::Landing{};
  if (verdict_ != Op::kDone) return Pipe::Landing{nullptr, request.length};
  writing_to_ = request.region;
  return Pipe::Landing{reinterpret_cast<std::byte*>(request.address), request.length, request.time};
}

void Responder::onMessage(const Header& request) {
  writing_to_.reset();
  Header answer = request;
  answer.op = pipe_.payloadExpired() ? Op::kExpired : verdict_;
  answer.time = toTargetTime(pipe_.readAt());
  const bool sends_payload = request.op == Op::kRead && verdict_ == Op::kDone;
  pipe_.queue(answer, {reinterpret_cast<const std::byte*>(request.address),
                       sends_payload ? request.length : 0});
}

void Responder::onBroken(int error, const std::string& why) {
  if (error == EPROTO) {
    runtime_.reporter.emit({.type = EventType::kMessageRejected,
                            .peer = visitor_.name(),
                            .transport = TCP,
                            .detail = why});
  }
  visitor_.forget(std::uint64_t{id_});
}

}  // namespace moonquake::tcp
