#include "engine/control/pending_accepts.h"

#include <fmt/core.h>

#include <array>

#include "engine/util/host_name.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxPendingStreams = 512;

}  // namespace

PendingAccepts::PendingAccepts(const EngineRuntime& runtime, FrameHandler on_frame)
    : runtime_(runtime),
      on_first_frame_(std::move(on_frame)),
      timer_(runtime.network.makeTimer([this] { closeTimedOut(); })) {}

Status PendingAccepts::open(const Address& address, Purpose purpose) {
  Status status = runtime_.network.listen(
      address, purpose,
      [this](std::unique_ptr<Stream> stream) { add(std::move(stream), on_first_frame_); },
      listener_);
  if (!status.ok()) return status;

  // A host name, even "localhost", can resolve to any address, so check the one that was bound. No
  // connection is accepted before this function returns.
  std::string bound = listener_->boundHost();
  if (bound.empty()) bound = address.host;
  on_loopback_ = isLoopback(bound);
  const EngineSettings& settings = runtime_.settings;
  if (on_loopback_ || !settings.auth_token.empty() || settings.allow_unauthenticated) return {};
  listener_.reset();
  return Status::InvalidArgument(fmt::format(
      "{} is not a loopback address, so whoever reaches it could read and write registered "
      "memory; give every engine the same auth_token (MOONQUAKE_SET_AUTH_TOKEN), or on a network "
      "that you trust set allow_unauthenticated: true (MOONQUAKE_SET_ALLOW_UNAUTHENTICATED=true)",
      bound == address.host ? bound : fmt::format("{} ({})", address.host, bound)));
}

void PendingAccepts::sendAndAwaitFrame(std::unique_ptr<Stream> stream, std::string_view message,
                                       FrameHandler next) {
  if (sendShort(*stream, message)) add(std::move(stream), std::move(next));
}

bool PendingAccepts::sendShort(Stream& stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const std::array unsent = {std::as_bytes(std::span(bytes))};
    const std::size_t sent = stream.write(unsent).bytes;
    if (sent == 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

void PendingAccepts::add(std::unique_ptr<Stream> stream, FrameHandler on_frame) {
  if (pending_.size() == kMaxPendingStreams) pending_.erase(pending_.begin());
  const std::uint64_t number = ++last_number_;
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.control_timeout;
  stream->setHandler([this, number] { readFrame(number); });
  if (pending_.empty()) timer_->arm(deadline);
  pending_.emplace(number, PendingStream{std::move(stream), deadline, {}, std::move(on_frame)});
  readFrame(number);
}

void PendingAccepts::readFrame(std::uint64_t number) {
  PendingStream& pending = pending_.at(number);
  for (;;) {
    const std::optional<std::size_t> length = frameLength(pending.bytes);
    if (length > kMaxHandshakeBytes) {
      reject(fmt::format("a handshake of {} bytes; the limit is {}", *length, kMaxHandshakeBytes));
      pending_.erase(number);
      return;
    }
    const std::size_t have = pending.bytes.size();
    const std::size_t want = kFrameLengthBytes + length.value_or(0);
    if (have == want) break;

    pending.bytes.resize(want);
    const std::array space = {std::as_writable_bytes(std::span(pending.bytes)).subspan(have)};
    const IoResult result = pending.stream->read(space);
    pending.bytes.resize(have + result.bytes);
    if (result.error != 0) pending_.erase(number);
    if (result.bytes == 0) return;
  }

  PendingStream complete = std::move(pending_.extract(number).mapped());
  // Its next owner may keep it waiting before it sets a handler, and any stream may wake
  // spuriously.
  complete.stream->setHandler([] {});
  const auto frame = decodeFrame(std::string_view(complete.bytes).substr(kFrameLengthBytes));
  if (!frame) return reject("a malformed handshake");
  if (Status status = complete.on_frame(std::move(complete.stream), *frame); !status.ok()) {
    reject(status.message());
  }
}

void PendingAccepts::reject(const std::string& why) const {
  runtime_.reporter.emit({.type = EventType::kMessageRejected, .detail = why});
}

void PendingAccepts::closeTimedOut() {
  while (!pending_.empty()) {
    const auto& [number, pending] = *pending_.begin();
    if (pending.deadline > runtime_.env.now()) return timer_->arm(pending.deadline);
    pending_.erase(pending_.begin());
  }
}

}  // namespace moonquake
