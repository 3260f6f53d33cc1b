#include "engine/control/pending_accepts.h"

#include <fmt/core.h>

#include <array>

#include "engine/util/host_name.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxGuests = 512;

}  // namespace

Lobby::Lobby(const Runtime& runtime, Admit admit)
    : runtime_(runtime),
      admit_(std::move(admit)),
      timer_(runtime.network.makeTimer([this] { dismissLate(); })) {}

Status Lobby::open(const Address& address, Purpose purpose) {
  Status status = runtime_.network.listen(
      address, purpose, [this](std::unique_ptr<Stream> stream) { seat(std::move(stream), admit_); },
      listener_);
  if (!status.ok()) return status;

  // A name can resolve to any address, even "localhost". Nothing is accepted before this returns.
  std::string bound = listener_->boundHost();
  if (bound.empty()) bound = address.host;
  on_loopback_ = isLoopback(bound);
  const Settings& settings = runtime_.settings;
  if (on_loopback_ || !settings.auth_token.empty() || settings.allow_unauthenticated) return {};
  listener_.reset();
  return Status::InvalidArgument(fmt::format(
      "{} is not a loopback address, so whoever reaches it could read and write registered "
      "memory; give every engine the same auth_token (MOONQUAKE_SET_AUTH_TOKEN), or on a network "
      "that you trust set allow_unauthenticated: true (MOONQUAKE_SET_ALLOW_UNAUTHENTICATED=true)",
      bound == address.host ? bound : fmt::format("{} ({})", address.host, bound)));
}

void Lobby::ask(std::unique_ptr<Stream> stream, std::string_view question, Admit next) {
  if (say(*stream, question)) seat(std::move(stream), std::move(next));
}

bool Lobby::say(Stream& stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const std::array unsent = {std::as_bytes(std::span(bytes))};
    const std::size_t sent = stream.write(unsent).bytes;
    if (sent == 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

void Lobby::seat(std::unique_ptr<Stream> stream, Admit admit) {
  if (guests_.size() == kMaxGuests) guests_.erase(guests_.begin());
  const std::uint64_t number = ++arrivals_;
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.control_timeout;
  stream->setHandler([this, number] { hear(number); });
  if (guests_.empty()) timer_->arm(deadline);
  guests_.emplace(number, Guest{std::move(stream), deadline, {}, std::move(admit)});
  hear(number);
}

void Lobby::hear(std::uint64_t number) {
  Guest& guest = guests_.at(number);
  for (;;) {
    const std::optional<std::size_t> length = frameLength(guest.bytes);
    if (length > kMaxGreetingBytes) {
      reject(fmt::format("a greeting of {} bytes; the limit is {}", *length, kMaxGreetingBytes));
      guests_.erase(number);
      return;
    }
    const std::size_t have = guest.bytes.size();
    const std::size_t want = kFrameLengthBytes + length.value_or(0);
    if (have == want) break;

    guest.bytes.resize(want);
    const std::array space = {std::as_writable_bytes(std::span(guest.bytes)).subspan(have)};
    const IoResult result = guest.stream->read(space);
    guest.bytes.resize(have + result.bytes);
    if (result.error != 0) guests_.erase(number);
    if (result.bytes == 0) return;
  }

  Guest greeted = std::move(guests_.extract(number).mapped());
  const auto frame = decodeFrame(std::string_view(greeted.bytes).substr(kFrameLengthBytes));
  if (!frame) return reject("a malformed greeting");
  if (Status status = greeted.admit(std::move(greeted.stream), *frame); !status.ok()) {
    reject(status.message());
  }
}

void Lobby::reject(const std::string& why) const {
  runtime_.reporter.emit({.type = EventType::kMessageRejected, .detail = why});
}

void Lobby::dismissLate() {
  while (!guests_.empty()) {
    const auto& [number, guest] = *guests_.begin();
    if (guest.deadline > runtime_.env.now()) return timer_->arm(guest.deadline);
    guests_.erase(guests_.begin());
  }
}

}  // namespace moonquake
