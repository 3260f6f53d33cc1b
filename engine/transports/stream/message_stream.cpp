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
  send_queue_.push_back({header, queued_bytes_ += sizeof header});
  unsent_.pushBack(std::as_bytes(std::span(&send_queue_.back().header, 1)));
  return append(payload);
}

bool MessageStream::sendsFrom(std::uint64_t region) const {
  return std::ranges::any_of(send_queue_, [region](const OutgoingMessage& message) {
    return message.header.region == region && message.has_payload;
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
  if (!handshake_.empty()) {
    const IoResult result = stream_->write(std::array{std::as_bytes(std::span(handshake_))});
    write_error_ = result.error;
    handshake_.erase(0, result.bytes);
    return result.bytes;
  }
  const IoResult result = stream_->write(unsent_.prefetchFront(kBuffersPerWrite));
  write_error_ = result.error;
  sent_bytes_ += result.bytes;
  unsent_.consume(result.bytes);
  while (!send_queue_.empty() && send_queue_.front().end_offset <= sent_bytes_)
    send_queue_.pop_front();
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
    if (reads == 0 && send_queue_.size() == 1 && !midPayload() && !after_large_payload_) flush();
  } while (result.bytes > 0 && received_bytes_ < limit && ++reads < kReadsPerTurn);

  // The responses are sent together, after everything that could be read.
  if (result.error == 0) flush();
  if (result.bytes > 0) return resume_.schedule();
  if (const int error = result.error != 0 ? result.error : write_error_; error != 0) {
    delegate_.onStreamError(error, streamErrorText(error));
  }
}

IoResult MessageStream::readOnce(std::span<std::byte> scratch) {
  // A large payload is probably followed by another, so this call reads no further than the next
  // header.
  const std::span ahead =
      after_large_payload_ ? scratch.first(sizeof(MessageHeader) - incoming_bytes_) : scratch;
  if (destination_.empty()) return stream_->read(std::span(&ahead, 1));

  const auto in_time = [this] {
    expired_ = toTargetTime(env_.now()) >= *expiry_;
    return !expired_;
  };
  destination_.prefetchFront(kMaxExtentsPerRequest);
  destination_.pushBack(ahead);
  const IoResult result = expiry_ ? stream_->readIf(destination_.buffers(), in_time)
                                  : stream_->read(destination_.buffers());
  destination_.popBack();
  if (!expired_) return result;
  dropExpiredPayload();
  return stream_->read(std::span(&scratch, 1));
}

void MessageStream::dropExpiredPayload() {
  expired_ = true;
  destination_.clear();
  after_large_payload_ = false;
}

void MessageStream::copyPayload(std::span<const std::byte> bytes) {
  if (destination_.empty()) return;
  if (expiry_ && toTargetTime(read_at_) >= *expiry_) return dropExpiredPayload();
  if (expiry_) pending_expiry_ = std::min(pending_expiry_, *expiry_);
  for (auto part = destination_.buffers().begin(); !bytes.empty(); ++part) {
    const std::size_t count = std::min(part->size(), bytes.size());
    if (expiry_) {
      pending_copies_.push_back({part->data(), bytes.data(), count});
    } else {
      std::memcpy(part->data(), bytes.data(), count);
    }
    bytes = bytes.subspan(count);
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
  if (!destination_.empty()) destination_.consume(bytes);
  payload_left_ -= bytes;
  if (payload_left_ == 0) delegate_.onMessage(current_);
}

bool MessageStream::parse(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const bool payload = midPayload();
    const std::size_t count =
        std::min(bytes.size(), payload ? payload_left_ : sizeof(MessageHeader) - incoming_bytes_);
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
  expiry_.reset();
  expired_ = false;
  if (!delegate_.onHeader(current_)) return false;
  // A list of extents is small, but says nothing about the payload that follows it.
  if (current_.op != MessageOp::kExtents) after_large_payload_ = directBytes() > kSmallPayload;
  if (!midPayload()) delegate_.onMessage(current_);
  return true;
}

}  // namespace moonquake::stream
