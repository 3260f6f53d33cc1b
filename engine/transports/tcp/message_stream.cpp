#include "engine/transports/tcp/message_stream.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "engine/util/text/errno_text.h"

namespace moonquake::tcp {
namespace {

// So that one busy stream keeps no other, and no timer, waiting.
constexpr std::size_t kBytesPerTurn = 2 << 20;
constexpr int kReadsPerTurn = 128;
constexpr std::size_t kBuffersPerWrite = 256;
// Up to here, to copy a payload once more costs less than a system call of its own.
constexpr std::size_t kSmallPayload = 16 << 10;
constexpr std::size_t kSpareBytes = 128 << 10;

}  // namespace

Pipe::Pipe(Env& env, Executor& executor, std::unique_ptr<Stream> stream, Owner& owner,
           std::string greeting)
    : env_(env),
      stream_(std::move(stream)),
      owner_(owner),
      greeting_(std::move(greeting)),
      resume_(executor, [this] { service(); }) {
  stream_->setHandler([this] { service(); });
  resume_.schedule();
}

std::uint64_t Pipe::queue(const Header& header, std::span<const std::byte> payload) {
  outbox_.push_back({header, payload});
  return queued_bytes_ += sizeof header + payload.size();
}

bool Pipe::sendsFrom(std::uint64_t region) const {
  return std::ranges::any_of(outbox_, [region](const Outgoing& message) {
    return message.header.region == region && !message.payload.empty();
  });
}

void Pipe::flush() {
  std::size_t budget = kBytesPerTurn;
  while (write_error_ == 0 && !(greeting_.empty() && outbox_.empty())) {
    const std::size_t sent = writeOnce();
    if (write_error_ != 0 || sent >= budget) return resume_.schedule();
    if (sent == 0) return;
    budget -= sent;
  }
}

std::size_t Pipe::writeOnce() {
  std::array<std::span<const std::byte>, kBuffersPerWrite> buffers;
  std::size_t count = 0;
  std::size_t skip = front_sent_;
  const auto offer = [&](std::span<const std::byte> bytes) {
    if (skip < bytes.size()) buffers[count++] = bytes.subspan(skip);
    skip -= std::min(skip, bytes.size());
  };
  offer(std::as_bytes(std::span(greeting_)));
  for (const Outgoing& message : outbox_) {
    if (!greeting_.empty() || count + 2 > buffers.size()) break;
    offer(std::as_bytes(std::span(&message.header, 1)));
    offer(message.payload);
  }

  const IoResult result = stream_->write(std::span(buffers).first(count));
  write_error_ = result.error;
  if (!greeting_.empty()) {
    greeting_.erase(0, result.bytes);
    return result.bytes;
  }
  sent_bytes_ += result.bytes;
  front_sent_ += result.bytes;
  while (!outbox_.empty() && front_sent_ >= sizeof(Header) + outbox_.front().payload.size()) {
    front_sent_ -= sizeof(Header) + outbox_.front().payload.size();
    outbox_.pop_front();
  }
  return result.bytes;
}

void Pipe::service() {
  const std::uint64_t limit = received_bytes_ + kBytesPerTurn;
  std::array<std::byte, kSpareBytes> spare;
  IoResult result;
  int reads = 0;
  do {
    result = readOnce(spare);
    if (result.bytes > 0) read_at_ = env_.now();
    received_bytes_ += result.bytes;
    const std::size_t landed = std::min(result.bytes, directBytes());
    if (landed > 0) noteLanded(landed);
    if (!absorb(std::span(spare).first(result.bytes - landed)))
      return owner_.onBroken(EPROTO, "a malformed data message");
    if (!makePendingCopies()) return owner_.onBroken(ETIME, "a write expired while it was applied");
    // A lone request is answered before the read that would show that it is alone.
    if (reads == 0 && outbox_.size() == 1 && landing_.length == 0 && !after_large_) flush();
  } while (result.bytes > 0 && received_bytes_ < limit && ++reads < kReadsPerTurn);

  // Answers go out together, after all that could be read.
  if (result.error == 0) flush();
  if (result.bytes > 0) return resume_.schedule();
  if (const int error = result.error != 0 ? result.error : write_error_; error != 0) {
    owner_.onBroken(error, streamErrorText(error));
  }
}

IoResult Pipe::readOnce(std::span<std::byte> spare) {
  const std::size_t direct = directBytes();
  // After a large payload, another is likely: only its header rides on this call.
  const std::array space = {std::span(landing_.address, direct),
                            after_large_ ? spare.first(sizeof(Header) - incoming_bytes_) : spare};
  if (direct == 0) return stream_->read(std::span(space).subspan(1));
  if (!landing_.expiry) return stream_->read(space);

  const IoResult result = stream_->readIf(space, [this, expiry = *landing_.expiry] {
    expired_ = toTargetTime(env_.now()) >= expiry;
    return !expired_;
  });
  if (!expired_) return result;
  dropExpiredPayload();
  return stream_->read(std::span(&spare, 1));
}

void Pipe::dropExpiredPayload() {
  expired_ = true;
  landing_.address = nullptr;
  after_large_ = false;
}

void Pipe::copyPayload(std::span<const std::byte> bytes) {
  if (landing_.address == nullptr) return;
  if (!landing_.expiry) {
    std::memcpy(landing_.address, bytes.data(), bytes.size());
  } else if (toTargetTime(read_at_) >= *landing_.expiry) {
    dropExpiredPayload();
  } else {
    pending_copies_.push_back({landing_.address, bytes.data(), bytes.size()});
    pending_expiry_ = std::min(pending_expiry_, *landing_.expiry);
  }
}

bool Pipe::makePendingCopies() {
  if (pending_copies_.empty()) return true;
  const TargetTime expiry = std::exchange(pending_expiry_, kNeverExpires);
  const bool made =
      os::copyIf(pending_copies_, [this, expiry] { return toTargetTime(env_.now()) < expiry; });
  pending_copies_.clear();
  return made;
}

void Pipe::noteLanded(std::size_t bytes) {
  if (landing_.address != nullptr) landing_.address += bytes;
  landing_.length -= bytes;
  if (landing_.length == 0) owner_.onMessage(current_);
}

bool Pipe::absorb(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const bool payload = landing_.length > 0;
    const std::size_t count =
        std::min(bytes.size(), payload ? landing_.length : sizeof(Header) - incoming_bytes_);
    const std::span<const std::byte> piece = bytes.first(count);
    bytes = bytes.subspan(count);
    if (payload) {
      copyPayload(piece);
      noteLanded(count);
      continue;
    }
    std::memcpy(reinterpret_cast<std::byte*>(&incoming_) + incoming_bytes_, piece.data(), count);
    incoming_bytes_ += count;
    if (incoming_bytes_ == sizeof(Header) && !beginMessage()) return false;
  }
  return true;
}

bool Pipe::beginMessage() {
  incoming_bytes_ = 0;
  current_ = incoming_;
  const std::optional<Landing> landing = owner_.onHeader(current_);
  if (!landing) return false;
  landing_ = *landing;
  expired_ = false;
  after_large_ = landing_.address != nullptr && landing_.length > kSmallPayload;
  if (landing_.length == 0) owner_.onMessage(current_);
  return true;
}

}  // namespace moonquake::tcp
