#include "engine/control/handshaker.h"

#include <fmt/core.h>

#include "engine/control/segment_name.h"

namespace moonquake {
namespace {

constexpr std::size_t kShortestGoodToken = 16;

Status refuseCaller(Stream& stream, const Frame& frame, const std::string& why) {
  Lobby::say(stream, encodeFrame(MessageType::kRefusal, frame.call, Refusal{why}));
  return Status::InvalidArgument(why);
}

}  // namespace

void Porch::Caller::sendAway(const Hello::Reply& reply) {
  const std::string frame = encodeFrame(MessageType::kReply, call, reply);
  Lobby::say(*stream, seal ? seal->close(frame) : frame);
}

Porch::Porch(const Runtime& runtime, std::function<void(Caller)> admit)
    : runtime_(runtime),
      admit_(std::move(admit)),
      lobby_(runtime, [this](std::unique_ptr<Stream> stream, const Frame& frame) {
        return hearFirst(std::move(stream), frame);
      }) {}

Status Porch::open() {
  Status status = lobby_.open(runtime_.settings.listen, Purpose::kControl);
  if (status.ok()) warnOfShortToken();
  return status;
}

void Porch::warnOfShortToken() const {
  const std::string& token = runtime_.settings.auth_token;
  if (lobby_.onLoopback() || token.empty() || token.size() >= kShortestGoodToken) return;
  runtime_.reporter.log(
      LogLevel::kWarning,
      fmt::format("auth_token is short enough to be guessed; give it at least {} random characters",
                  kShortestGoodToken));
}

Status Porch::hearFirst(std::unique_ptr<Stream> stream, const Frame& frame) {
  const bool knocks = frame.type == Knock::kType;
  Preamble preamble;
  if ((!knocks && frame.type != Hello::kType) || !wire::decode(frame.body, preamble) ||
      preamble.magic != kProtocolMagic) {
    return Status::InvalidArgument("a greeting that is not Moonquake's");
  }
  if (preamble.version != kProtocolVersion) {
    return refuseCaller(
        *stream, frame,
        fmt::format("the target speaks protocol version {}, and its caller version {}",
                    kProtocolVersion, preamble.version));
  }
  if (knocks == runtime_.settings.auth_token.empty()) {
    return refuseCaller(*stream, frame,
                        knocks ? "the target has no auth_token, and its caller has one"
                               : "the target has an auth_token, and its caller has none");
  }
  return knocks ? hearKnock(std::move(stream), frame)
                : hearHello(std::move(stream), frame, std::nullopt);
}

Status Porch::hearKnock(std::unique_ptr<Stream> stream, const Frame& frame) {
  Knock knock;
  if (!wire::decode(frame.body, knock)) return Status::InvalidArgument("a malformed greeting");
  const KeyShare share(runtime_.env);
  const std::optional<Seal> seal =
      share.agree(Side::kTarget, knock.key, runtime_.settings.auth_token);
  if (!seal) return Status::InvalidArgument("a greeting with a key that cannot be used");
  // The caller proves the token first, so a stranger gets nothing to test guesses against.
  lobby_.ask(std::move(stream),
             encodeFrame(MessageType::kReply, frame.call, Knock::Reply{share.offer()}),
             [this, seal](std::unique_ptr<Stream> same, const Frame& hello) {
               return hearHello(std::move(same), hello, seal);
             });
  return {};
}

Status Porch::hearHello(std::unique_ptr<Stream> stream, Frame frame, std::optional<Seal> seal) {
  std::string plain;
  if (seal && !seal->open(frame, plain)) {
    return refuseCaller(*stream, frame, "the caller's auth_token differs from the target's");
  }
  Hello hello;
  Address unused;
  if (frame.type != Hello::kType || !wire::decode(frame.body, hello) ||
      !(checkName(hello.name).ok() || parseSegmentName(hello.name, unused).ok())) {
    return Status::InvalidArgument("a malformed greeting");
  }
  admit_({std::move(stream), seal, frame.call, std::move(hello)});
  return {};
}

}  // namespace moonquake
