#include "engine/transports/stream/stream_responder.h"

#include <cerrno>

namespace moonquake::stream {
namespace {

// Each extent may have a response of its own, and a chunk of the control stream may wait too.
constexpr std::size_t kMaxUnsentBuffers = 2 * kMaxOutstandingExtents + 2;

std::span<std::byte> bytesOf(const AddressRange& range) {
  return {reinterpret_cast<std::byte*>(range.base), range.length};
}

}  // namespace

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

bool StreamResponder::matchExtents(const MessageHeader& request) {
  if (extents_.empty()) extents_.push_back({request.address, request.length});
  std::uint64_t left = request.length;
  for (const AddressRange& extent : extents_) {
    if (extent.length > left) return false;
    left -= extent.length;
  }
  return left == 0;
}

MessageOp StreamResponder::validate(const MessageHeader& request) const {
  const TransportBuffer* buffer = transport_.findBuffer(request.region);
  if (buffer == nullptr) return MessageOp::kStale;
  for (const AddressRange& extent : extents_) {
    if (!buffer->contains(extent.base, extent.length)) return MessageOp::kOutOfRange;
  }
  const bool allowed = permits(buffer->perm, request.op != MessageOp::kRead);
  return allowed && buffer->gpu < 0 ? MessageOp::kDone : MessageOp::kDenied;
}

bool StreamResponder::onHeader(const MessageHeader& request) {
  if (request.op == MessageOp::kControl) return control_path_.onHeader(request);
  if (request.op == MessageOp::kExtents) {
    const std::size_t count = request.length / sizeof(AddressRange);
    if (request.length % sizeof(AddressRange) != 0 || count > kMaxExtentsPerRequest) return false;
    extents_.resize(count);
    stream_.receiveInto(std::as_writable_bytes(std::span(extents_)));
    return true;
  }
  if (request.op != MessageOp::kWrite && request.op != MessageOp::kRead &&
      request.op != MessageOp::kReadClock)
    return false;
  if (request.length > kMaxPayloadBytes || stream_.unsentBuffers() > kMaxUnsentBuffers ||
      !matchExtents(request)) {
    return false;
  }
  response_op_ = request.op == MessageOp::kReadClock ? MessageOp::kExpired : validate(request);
  if (request.op != MessageOp::kWrite) return true;
  if (response_op_ != MessageOp::kDone) {
    stream_.discardPayload(request.length);
    return true;
  }
  writing_to_ = request.region;
  stream_.setExpiry(request.time);
  for (const AddressRange& extent : extents_) stream_.receiveInto(bytesOf(extent));
  return true;
}

void StreamResponder::onMessage(const MessageHeader& request) {
  if (request.op == MessageOp::kControl) return control_path_.onMessage();
  if (request.op == MessageOp::kExtents) return;
  writing_to_.reset();
  MessageHeader response = request;
  response.op = stream_.payloadExpired() ? MessageOp::kExpired : response_op_;
  response.time = toTargetTime(stream_.readAt());
  stream_.queue(response);
  if (request.op == MessageOp::kRead && response_op_ == MessageOp::kDone) {
    for (const AddressRange& extent : extents_) stream_.append(bytesOf(extent));
  }
  extents_.clear();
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
