#include "engine/control/control_connection.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>

#include "engine/util/text/errno_text.h"

namespace moonquake {
namespace {

constexpr std::size_t kReadBytes = 16 << 10;
constexpr int kReadsPerTurn = 64;
constexpr std::size_t kMaxUnsentReplyBytes = 1 << 20;
constexpr std::size_t kIdleCapacity = 2 * kReadBytes;

void dropFront(std::string& buffer, std::size_t bytes) {
  buffer.erase(0, bytes);
  if (buffer.empty() && buffer.capacity() > kIdleCapacity) buffer.shrink_to_fit();
}

}  // namespace

ControlConnection::ControlConnection(Executor& executor, std::unique_ptr<Stream> stream, Role role,
                                     Delegate& delegate)
    : stream_(std::move(stream)),
      role_(role),
      delegate_(delegate),
      resume_(executor, [this] { service(); }) {
  stream_->setHandler([this] { service(); });
  resume_.schedule();
}

void ControlConnection::send(const std::string& frame) {
  if (keys_) {
    send_buffer_ += keys_->encrypt(frame);
  } else {
    send_buffer_ += frame;
  }
  flush();
  if (write_error_ != 0 || (reading_paused_ && !sendBufferFull())) resume_.schedule();
}

void ControlConnection::flush() {
  while (sent_bytes_ < send_buffer_.size() && write_error_ == 0) {
    const std::array unsent = {std::as_bytes(std::span(send_buffer_)).subspan(sent_bytes_)};
    const IoResult result = stream_->write(unsent);
    write_error_ = result.error;
    if (result.bytes == 0) break;
    sent_bytes_ += result.bytes;
  }
  if (sent_bytes_ >= send_buffer_.size() / 2)
    dropFront(send_buffer_, std::exchange(sent_bytes_, 0));
}

bool ControlConnection::sendBufferFull() const {
  return role_ == Role::kTarget && send_buffer_.size() - sent_bytes_ > kMaxUnsentReplyBytes;
}

void ControlConnection::service() {
  flush();
  std::array<std::byte, kReadBytes> chunk;
  const std::array<std::span<std::byte>, 1> space = {chunk};
  for (int reads = 0; reads < kReadsPerTurn; ++reads) {
    if (!dispatchFrames()) return;
    reading_paused_ = sendBufferFull();
    const IoResult result = reading_paused_ ? IoResult{} : stream_->read(space);
    if (result.bytes == 0) {
      const int error = write_error_ != 0 ? write_error_ : result.error;
      if (error == 0) return;
      return delegate_.onBroken(error, streamErrorText(error));
    }
    receive_buffer_.append(reinterpret_cast<const char*>(chunk.data()), result.bytes);
    received_bytes_ += result.bytes;
  }
  resume_.schedule();
}

bool ControlConnection::decrypt(ControlFrame& frame, std::string& storage) {
  if (keys_->decrypt(frame, storage)) return true;
  if (keys_->peerAuthenticated()) {
    delegate_.onBroken(EPROTO, "a message that was forged, replayed or corrupted");
  } else {
    delegate_.onBroken(EKEYREJECTED, "its auth_token differs from this engine's");
  }
  return false;
}

bool ControlConnection::dispatchFrames() {
  const std::size_t limit = role_ == Role::kTarget ? kMaxRequestBytes : kMaxReplyBytes;
  const LifetimeGuard::WeakRef self = lifetime_.weakRef();
  std::string_view unread = receive_buffer_;
  while (!sendBufferFull()) {
    const std::optional<std::size_t> length = frameLength(unread);
    if (length > limit) {
      delegate_.onBroken(EPROTO,
                         fmt::format("a message of {} bytes; the limit is {}", *length, limit));
      return false;
    }
    if (!length || unread.size() < kFrameLengthBytes + *length) break;

    std::optional<ControlFrame> frame = decodeFrame(unread.substr(kFrameLengthBytes, *length));
    std::string plain;
    if (frame && keys_ && !decrypt(*frame, plain)) return false;
    const bool valid = frame && delegate_.onFrame(*frame);
    if (!self.alive()) return false;
    if (!valid) {
      delegate_.onBroken(EPROTO, "a malformed message");
      return false;
    }
    unread.remove_prefix(kFrameLengthBytes + *length);
  }
  dropFront(receive_buffer_, receive_buffer_.size() - unread.size());
  return true;
}

}  // namespace moonquake
