#include "harness/live/protocol/rpc_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "harness/live/protocol/rpc_codec.h"

namespace moonquake::live {

void RpcSocket::send(const RpcFrame& frame) const {
  const std::string bytes = encode(encode(frame));
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = write(out_, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) return;
    if (count > 0) rest.remove_prefix(count);
  }
}

void RpcSocket::sendWhileReceiving(const RpcFrame& frame) {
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

bool RpcSocket::readable(Duration timeout) const {
  pollfd input{.fd = in_, .events = POLLIN};
  const auto millis = std::chrono::ceil<std::chrono::milliseconds>(timeout);
  return poll(&input, 1, static_cast<int>(millis.count())) > 0;
}

bool RpcSocket::receive() {
  std::array<char, 16 << 10> chunk;
  const ssize_t count = TEMP_FAILURE_RETRY(read(in_, chunk.data(), chunk.size()));
  if (count <= 0) return false;
  received_.erase(0, std::exchange(consumed_, 0));
  received_.append(chunk.data(), count);
  return true;
}

std::optional<RpcFrame> RpcSocket::nextFrame() {
  std::string_view rest = std::string_view(received_).substr(consumed_);
  if (rest.size() < sizeof(std::size_t)) return std::nullopt;
  const auto size = live::decodeFrom<std::size_t>(rest);
  if (rest.size() < size) return std::nullopt;
  consumed_ += sizeof size + size;
  return decode<RpcFrame>(rest.substr(0, size));
}

std::optional<RpcFrame> RpcSocket::waitForFrame() {
  std::optional<RpcFrame> frame = nextFrame();
  while (!frame && receive()) frame = nextFrame();
  return frame;
}

std::optional<std::string> RpcSocket::takeLineAfter(std::string_view marker) {
  const std::size_t start = received_.find(marker, consumed_);
  if (start == std::string::npos) return std::nullopt;
  const std::size_t end = received_.find('\n', start + marker.size());
  if (end == std::string::npos) return std::nullopt;
  consumed_ = end + 1;
  return received_.substr(start + marker.size(), end - start - marker.size());
}

}  // namespace moonquake::live
