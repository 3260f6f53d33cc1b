#include "engine/transports/stream/message_stream.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "engine/util/text/errno_text.h"

namespace moonquake::stream {
namespace {

// These limits keep one busy stream from delaying other streams and timers.
constexpr std::size_t kBytesPerTurn = 2 << 20;
constexpr int kReadsPerTurn = 128;
constexpr std::size_t kBuffersPerWrite = 256;
// Up to this size, an extra copy of a payload costs less than a system call of its own.
constexpr std::size_t kSmallPayload = 16 << 10;
constexpr std::size_t kScratchBytes = 128 << 10;

}  // namespace

MessageStream::MessageStream(Env& env, Executor& executor, std::unique_ptr<Stream> stream,
                             Delegate& delegate, std::string handshake)
    : env_(env),
      stream_(std::move(stream)),
      delegate_(delegate),
      handshake_(std::move(handshake)),
      resume_(executor, [this] { service(); }) {
  stream_->setHandler([this] { service(); });
  resume_.schedule();
}

std::uint64_t MessageStream::queue(const MessageHeader& header,
                                   std::span<const std::byte> payload) {
  send_queue_.push_back({header, payload});
  return queued_bytes_ += sizeof header + payload.size();
}

bool MessageStream::sendsFrom(std::uint64_t region) const {
  return std::ranges::any_of(send_queue_, [region](const OutgoingMessage& message) {
    return message.header.region == region && !message.payload.empty();
  });
}

void MessageStream::flush() {
  std::size_t budget = kBytesPerTurn;
  while (write_error_ == 0 && !(handshake_.empty() && send_queue_.empty())) {
    const std::size_t sent = writeOnce();
    if (write_error_ != 0 || sent >= budget) return resume_.schedule();
    if (sent == 0) return;
    budget -= sent;
  }
}

std::size_t MessageStream::writeOnce() {
  std::array<std::span<const std::byte>, kBuffersPerWrite> buffers;
  std::size_t count = 0;
  std::size_t skip = front_sent_bytes_;
  const auto add_buffer = [&](std::span<const std::byte> bytes) {
    if (skip < bytes.size()) buffers[count++] = bytes.subspan(skip);
    skip -= std::min(skip, bytes.size());
  };
  add_buffer(std::as_bytes(std::span(handshake_)));
  for (const OutgoingMessage& message : send_queue_) {
    if (!handshake_.empty() || count + 2 > buffers.size()) break;
    add_buffer(std::as_bytes(std::span(&message.header, 1)));
    add_buffer(message.payload);
  }

  const IoResult result = stream_->write(std::span(buffers).first(count));
  write_error_ = result.error;
  if (!handshake_.empty()) {
    handshake_.erase(0, result.bytes);
    return result.bytes;
  }
  sent_bytes_ += result.bytes;
  front_sent_bytes_ += result.bytes;
  while (!send_queue_.empty() &&
         front_sent_bytes_ >= sizeof(MessageHeader) + send_queue_.front().payload.size()) {
    front_sent_bytes_ -= sizeof(MessageHeader) + send_queue_.front().payload.size();
    send_queue_.pop_front();
  }
  return result.bytes;
}

void MessageStream::service() {
  const std::uint64_t limit = received_bytes_ + kBytesPerTurn;
  std::array<std::byte, kScratchBytes> scratch;
  IoResult result;
  int reads = 0;
  do {
    result = readOnce(scratch);
    if (result.bytes > 0) read_at_ = env_.now();
    received_bytes_ += result.bytes;
    const std::size_t direct_bytes = std::min(result.bytes, directBytes());
    if (direct_bytes > 0) advancePayload(direct_bytes);
    if (!parse(std::span(scratch).first(result.bytes - direct_bytes)))
      return delegate_.onStreamError(EPROTO, "a malformed data message");
    if (!flushPendingCopies())
      return delegate_.onStreamError(ETIME, "a write expired while it was applied");
    // A single request is answered at once, without waiting for the read that would show that no
    // other follows.
    if (reads == 0 && send_queue_.size() == 1 && destination_.length == 0 && !after_large_payload_)
      flush();
  } while (result.bytes > 0 && received_bytes_ < limit && ++reads < kReadsPerTurn);

  // The responses are sent together, after everything that could be read.
  if (result.error == 0) flush();
  if (result.bytes > 0) return resume_.schedule();
  if (const int error = result.error != 0 ? result.error : write_error_; error != 0) {
    delegate_.onStreamError(error, streamErrorText(error));
  }
}

IoResult MessageStream::readOnce(std::span<std::byte> scratch) {
  const std::size_t direct = directBytes();
  // A large payload is probably followed by another, so this call reads no further than the next
  // header.
  const std::array space = {
      std::span(destination_.address, direct),
      after_large_payload_ ? scratch.first(sizeof(MessageHeader) - incoming_bytes_) : scratch};
  if (direct == 0) return stream_->read(std::span(space).subspan(1));
  if (!destination_.expiry) return stream_->read(space);

  const IoResult result = stream_->readIf(space, [this, expiry = *destination_.expiry] {
    expired_ = toTargetTime(env_.now()) >= expiry;
    return !expired_;
  });
  if (!expired_) return result;
  dropExpiredPayload();
  return stream_->read(std::span(&scratch, 1));
}

void MessageStream::dropExpiredPayload() {
  expired_ = true;
  destination_.address = nullptr;
  after_large_payload_ = false;
}

void MessageStream::copyPayload(std::span<const std::byte> bytes) {
  if (destination_.address == nullptr) return;
  if (!destination_.expiry) {
    std::memcpy(destination_.address, bytes.data(), bytes.size());
  } else if (toTargetTime(read_at_) >= *destination_.expiry) {
    dropExpiredPayload();
  } else {
    pending_copies_.push_back({destination_.address, bytes.data(), bytes.size()});
    pending_expiry_ = std::min(pending_expiry_, *destination_.expiry);
  }
}

bool MessageStream::flushPendingCopies() {
  if (pending_copies_.empty()) return true;
  const TargetTime expiry = std::exchange(pending_expiry_, kNeverExpires);
  const bool copied =
      os::copyIf(pending_copies_, [this, expiry] { return toTargetTime(env_.now()) < expiry; });
  pending_copies_.clear();
  return copied;
}

void MessageStream::advancePayload(std::size_t bytes) {
  if (destination_.address != nullptr) destination_.address += bytes;
  destination_.length -= bytes;
  if (destination_.length == 0) delegate_.onMessage(current_);
}

bool MessageStream::parse(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const bool payload = destination_.length > 0;
    const std::size_t count = std::min(
        bytes.size(), payload ? destination_.length : sizeof(MessageHeader) - incoming_bytes_);
    const std::span<const std::byte> part = bytes.first(count);
    bytes = bytes.subspan(count);
    if (payload) {
      copyPayload(part);
      advancePayload(count);
      continue;
    }
    std::memcpy(reinterpret_cast<std::byte*>(&incoming_) + incoming_bytes_, part.data(), count);
    incoming_bytes_ += count;
    if (incoming_bytes_ == sizeof(MessageHeader) && !beginMessage()) return false;
  }
  return true;
}

bool MessageStream::beginMessage() {
  incoming_bytes_ = 0;
  current_ = incoming_;
  const std::optional<PayloadDestination> destination = delegate_.onHeader(current_);
  if (!destination) return false;
  destination_ = *destination;
  expired_ = false;
  after_large_payload_ = destination_.address != nullptr && destination_.length > kSmallPayload;
  if (destination_.length == 0) delegate_.onMessage(current_);
  return true;
}

}  // namespace moonquake::stream
