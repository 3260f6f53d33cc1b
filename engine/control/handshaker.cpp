#include "engine/control/handshaker.h"

#include <fmt/core.h>

#include "engine/control/segment_name.h"

namespace moonquake {
namespace {

constexpr std::size_t kMinSafeTokenLength = 16;

Status rejectClient(Stream& stream, const ControlFrame& frame, const std::string& why) {
  PendingAccepts::sendShort(stream,
                            encodeFrame(MessageType::kErrorReply, frame.call_id, ErrorReply{why}));
  return Status::InvalidArgument(why);
}

}  // namespace

void Handshaker::VerifiedClient::replyWithoutSession(const HelloRequest::Reply& reply) {
  const std::string frame = encodeFrame(MessageType::kReply, call_id, reply);
  PendingAccepts::sendShort(*stream, keys ? keys->encrypt(frame) : frame);
}

Handshaker::Handshaker(const EngineRuntime& runtime,
                       std::function<void(VerifiedClient)> on_verified)
    : runtime_(runtime),
      on_verified_(std::move(on_verified)),
      pending_accepts_(runtime, [this](std::unique_ptr<Stream> stream, const ControlFrame& frame) {
        return onFirstFrame(std::move(stream), frame);
      }) {}

Status Handshaker::open() {
  Status status = pending_accepts_.open(runtime_.settings.listen, Purpose::kControl);
  if (status.ok()) warnOfShortToken();
  return status;
}

void Handshaker::warnOfShortToken() const {
  const std::string& token = runtime_.settings.auth_token;
  if (pending_accepts_.onLoopback() || token.empty() || token.size() >= kMinSafeTokenLength) return;
  runtime_.reporter.log(
      LogLevel::kWarning,
      fmt::format("auth_token is short enough to be guessed; give it at least {} random characters",
                  kMinSafeTokenLength));
}

Status Handshaker::onFirstFrame(std::unique_ptr<Stream> stream, const ControlFrame& frame) {
  const bool is_key_exchange = frame.type == KeyExchangeRequest::kType;
  ProtocolPreamble preamble;
  if ((!is_key_exchange && frame.type != HelloRequest::kType) ||
      !wire::decode(frame.body, preamble) || preamble.magic != kProtocolMagic) {
    return Status::InvalidArgument("a handshake that is not Moonquake's");
  }
  if (preamble.version != kProtocolVersion) {
    return rejectClient(
        *stream, frame,
        fmt::format("the target speaks protocol version {}, and the initiator version {}",
                    kProtocolVersion, preamble.version));
  }
  if (is_key_exchange == runtime_.settings.auth_token.empty()) {
    return rejectClient(*stream, frame,
                        is_key_exchange
                            ? "the target has no auth_token, and the initiator has one"
                            : "the target has an auth_token, and the initiator has none");
  }
  return is_key_exchange ? onKeyExchange(std::move(stream), frame)
                         : onHello(std::move(stream), frame, std::nullopt);
}

Status Handshaker::onKeyExchange(std::unique_ptr<Stream> stream, const ControlFrame& frame) {
  KeyExchangeRequest request;
  if (!wire::decode(frame.body, request)) return Status::InvalidArgument("a malformed handshake");
  const EphemeralKeyPair key_pair(runtime_.env);
  const std::optional<SessionKeys> keys = key_pair.deriveSessionKeys(
      SessionSide::kTarget, request.public_key, runtime_.settings.auth_token);
  if (!keys) return Status::InvalidArgument("a handshake with a key that cannot be used");
  // The client proves the token first, so an unauthenticated one gets nothing to test guesses
  // against.
  pending_accepts_.sendAndAwaitFrame(
      std::move(stream),
      encodeFrame(MessageType::kReply, frame.call_id,
                  KeyExchangeRequest::Reply{key_pair.publicKey()}),
      [this, keys](std::unique_ptr<Stream> same_stream, const ControlFrame& hello) {
        return onHello(std::move(same_stream), hello, keys);
      });
  return {};
}

Status Handshaker::onHello(std::unique_ptr<Stream> stream, ControlFrame frame,
                           std::optional<SessionKeys> keys) {
  std::string plain;
  if (keys && !keys->decrypt(frame, plain)) {
    return rejectClient(*stream, frame, "the initiator's auth_token differs from the target's");
  }
  HelloRequest hello;
  Address unused;
  if (frame.type != HelloRequest::kType || !wire::decode(frame.body, hello) ||
      !(checkStoreName(hello.name).ok() || parseSegmentName(hello.name, unused).ok())) {
    return Status::InvalidArgument("a malformed handshake");
  }
  on_verified_({std::move(stream), keys, frame.call_id, std::move(hello)});
  return {};
}

}  // namespace moonquake
