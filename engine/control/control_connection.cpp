#include "engine/control/control_connection.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>

#include "engine/util/text/errno_text.h"

namespace moonquake {
namespace {

constexpr std::size_t kReadBytes = 16 << 10;
constexpr int kReadsPerTurn = 64;
constexpr std::size_t kMaxUnreadAnswerBytes = 1 << 20;
constexpr std::size_t kIdleCapacity = 2 * kReadBytes;

void dropFront(std::string& buffer, std::size_t bytes) {
  buffer.erase(0, bytes);
  if (buffer.empty() && buffer.capacity() > kIdleCapacity) buffer.shrink_to_fit();
}

}  // namespace

Channel::Channel(Executor& executor, std::unique_ptr<Stream> stream, Role role, Owner& owner)
    : stream_(std::move(stream)),
      role_(role),
      owner_(owner),
      resume_(executor, [this] { service(); }) {
  stream_->setHandler([this] { service(); });
  resume_.schedule();
}

void Channel::send(const std::string& frame) {
  if (seal_) {
    outbox_ += seal_->close(frame);
  } else {
    outbox_ += frame;
  }
  flush();
  if (write_error_ != 0 || (paused_ && !backedUp())) resume_.schedule();
}

void Channel::flush() {
  while (sent_ < outbox_.size() && write_error_ == 0) {
    const std::array unsent = {std::as_bytes(std::span(outbox_)).subspan(sent_)};
    const IoResult result = stream_->write(unsent);
    write_error_ = result.error;
    if (result.bytes == 0) break;
    sent_ += result.bytes;
  }
  if (sent_ >= outbox_.size() / 2) dropFront(outbox_, std::exchange(sent_, 0));
}

bool Channel::backedUp() const {
  return role_ == Role::kTarget && outbox_.size() - sent_ > kMaxUnreadAnswerBytes;
}

void Channel::service() {
  flush();
  std::array<std::byte, kReadBytes> chunk;
  const std::array<std::span<std::byte>, 1> space = {chunk};
  for (int reads = 0; reads < kReadsPerTurn; ++reads) {
    if (!deliver()) return;
    paused_ = backedUp();
    const IoResult result = paused_ ? IoResult{} : stream_->read(space);
    if (result.bytes == 0) {
      const int error = write_error_ != 0 ? write_error_ : result.error;
      if (error == 0) return;
      return owner_.onBroken(error, streamErrorText(error));
    }
    inbox_.append(reinterpret_cast<const char*>(chunk.data()), result.bytes);
    received_bytes_ += result.bytes;
  }
  resume_.schedule();
}

bool Channel::unseal(Frame& frame, std::string& storage) {
  if (seal_->open(frame, storage)) return true;
  if (seal_->proven()) {
    owner_.onBroken(EPROTO, "a message that was forged, repeated or damaged");
  } else {
    owner_.onBroken(EKEYREJECTED, "its auth_token differs from this engine's");
  }
  return false;
}

bool Channel::deliver() {
  const std::size_t limit = role_ == Role::kTarget ? kMaxRequestBytes : kMaxReplyBytes;
  const Lifetime::Witness self = lifetime_.witness();
  std::string_view unread = inbox_;
  while (!backedUp()) {
    const std::optional<std::size_t> length = frameLength(unread);
    if (length > limit) {
      owner_.onBroken(EPROTO,
                      fmt::format("a message of {} bytes; the limit is {}", *length, limit));
      return false;
    }
    if (!length || unread.size() < kFrameLengthBytes + *length) break;

    std::optional<Frame> frame = decodeFrame(unread.substr(kFrameLengthBytes, *length));
    std::string plain;
    if (frame && seal_ && !unseal(*frame, plain)) return false;
    const bool valid = frame && owner_.onFrame(*frame);
    if (!self.alive()) return false;
    if (!valid) {
      owner_.onBroken(EPROTO, "a malformed message");
      return false;
    }
    unread.remove_prefix(kFrameLengthBytes + *length);
  }
  dropFront(inbox_, inbox_.size() - unread.size());
  return true;
}

}  // namespace moonquake
