#include "engine/transports/stream/stream_responder.h"

#include <cerrno>

namespace moonquake::stream {

StreamResponder::StreamResponder(const EngineRuntime& runtime, BuiltinTransport& transport,
                                 ServerSession& session, std::uint64_t id,
                                 std::unique_ptr<Stream> stream, const ChallengeOrProof& proof)
    : runtime_(runtime),
      transport_(transport),
      session_(session),
      id_(id),
      stream_(runtime.env, runtime.network, std::move(stream), *this) {
  MessageHeader joined = headerWith(MessageOp::kJoined, proof);
  joined.time = toTargetTime(runtime.env.now());
  stream_.queue(joined);
  session.stream().addPath(control_path_);
}

bool StreamResponder::mayAccess(std::uint64_t region) const {
  return writing_to_ == region || stream_.sendsFrom(region);
}

MessageOp StreamResponder::validate(const MessageHeader& request) const {
  const TransportBuffer* buffer = transport_.findBuffer(request.region);
  if (buffer == nullptr) return MessageOp::kStale;
  if (!buffer->contains(request.address, request.length)) return MessageOp::kOutOfRange;
  const bool allowed = permits(buffer->perm, request.op != MessageOp::kRead);
  return allowed && buffer->gpu < 0 ? MessageOp::kDone : MessageOp::kDenied;
}

std::optional<MessageStream::PayloadDestination> StreamResponder::onHeader(
    const MessageHeader& request) {
  if (request.op == MessageOp::kControl) return control_path_.onHeader(request);
  if (request.op != MessageOp::kWrite && request.op != MessageOp::kRead &&
      request.op != MessageOp::kReadClock)
    return std::nullopt;
  if (request.length > kMaxPayloadBytes || stream_.unsentMessages() > kMaxOutstandingRequests) {
    return std::nullopt;
  }
  response_op_ = request.op == MessageOp::kReadClock ? MessageOp::kExpired : validate(request);
  if (request.op != MessageOp::kWrite) return MessageStream::PayloadDestination{};
  if (response_op_ != MessageOp::kDone)
    return MessageStream::PayloadDestination{nullptr, request.length};
  writing_to_ = request.region;
  return MessageStream::PayloadDestination{reinterpret_cast<std::byte*>(request.address),
                                           request.length, request.time};
}

void StreamResponder::onMessage(const MessageHeader& request) {
  if (request.op == MessageOp::kControl) return control_path_.onMessage();
  writing_to_.reset();
  MessageHeader response = request;
  response.op = stream_.payloadExpired() ? MessageOp::kExpired : response_op_;
  response.time = toTargetTime(stream_.readAt());
  const bool sends_payload = request.op == MessageOp::kRead && response_op_ == MessageOp::kDone;
  stream_.queue(response, {reinterpret_cast<const std::byte*>(request.address),
                           sends_payload ? request.length : 0});
}

void StreamResponder::onStreamError(int error, const std::string& why) {
  if (error == EPROTO) {
    runtime_.reporter.emit({.type = EventType::kMessageRejected,
                            .peer = session_.name(),
                            .transport = transport(),
                            .detail = why});
  }
  session_.removeConnection(std::uint64_t{id_});
}

}  // namespace moonquake::stream
