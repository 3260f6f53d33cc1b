#include "faultproxy/rpc/socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "faultproxy/rpc/codec.h"

namespace moonquake::rpc {
namespace {

/// A frame follows its size in bytes.
constexpr std::size_t kSizeBytes = sizeof(std::size_t);
constexpr std::size_t kReadBytes = 16 << 10;
constexpr std::size_t kMinFrameBytes =
    sizeof(Frame::kind) + sizeof(Frame::method) + sizeof(Frame::id) + kSizeBytes;
constexpr std::size_t kMaxFrameBytes = std::size_t{1} << 32;

}  // namespace

bool Socket::send(const Frame& frame) const {
  const std::string bytes = encode(encode(frame));
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = isSocket() ? ::send(out_, rest.data(), rest.size(), MSG_NOSIGNAL)
                                     : write(out_, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) rest.remove_prefix(count);
  }
  return true;
}

void Socket::sendWhileReceiving(const Frame& frame) {
  const std::string bytes = encode(encode(frame));
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = ::send(out_, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      rest.remove_prefix(count);
      continue;
    }
    if (errno != EAGAIN) return;
    pollfd socket{.fd = out_, .events = POLLIN | POLLOUT};
    if (poll(&socket, 1, -1) > 0 && (socket.revents & POLLIN) != 0 && !receive()) return;
  }
}

bool Socket::readable(Duration timeout) const {
  pollfd input{.fd = in_, .events = POLLIN};
  const auto millis = std::chrono::ceil<std::chrono::milliseconds>(timeout);
  return poll(&input, 1, static_cast<int>(millis.count())) > 0;
}

bool Socket::receive() {
  chunk_.resize(kReadBytes);
  const ssize_t count = TEMP_FAILURE_RETRY(isSocket() ? recv(in_, chunk_.data(), chunk_.size(), 0)
                                                      : read(in_, chunk_.data(), chunk_.size()));
  if (count <= 0) return false;
  received_.erase(0, std::exchange(consumed_, 0));
  received_.append(chunk_.data(), count);
  return true;
}

std::optional<Frame> Socket::nextFrame() {
  std::string_view rest = unread();
  if (rest.size() < kSizeBytes || corrupt()) return std::nullopt;
  const auto size = decodeFrom<std::size_t>(rest);
  if (rest.size() < size) return std::nullopt;
  consumed_ += kSizeBytes + size;
  return decode<Frame>(rest.substr(0, size));
}

bool Socket::corrupt() const {
  if (unread().size() < kSizeBytes) return false;
  const auto size = decode<std::size_t>(unread());
  return size < kMinFrameBytes || size > kMaxFrameBytes;
}

std::optional<Frame> Socket::waitForFrame() {
  std::optional<Frame> frame = nextFrame();
  while (!frame && !corrupt() && receive()) frame = nextFrame();
  return frame;
}

std::optional<std::string> Socket::takeLineAfter(std::string_view marker) {
  const std::size_t start = received_.find(marker, consumed_);
  if (start == std::string::npos) return std::nullopt;
  const std::size_t end = received_.find('\n', start + marker.size());
  if (end == std::string::npos) return std::nullopt;
  consumed_ = end + 1;
  return received_.substr(start + marker.size(), end - start - marker.size());
}

}  // namespace moonquake::rpc
