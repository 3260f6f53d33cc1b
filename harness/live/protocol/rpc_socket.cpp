#include "harness/live/protocol/rpc_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "harness/live/protocol/rpc_codec.h"

namespace moonquake::live {

void Channel::send(const Frame& frame) const {
  const std::string bytes = encode(encode(frame));
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = write(out_, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) return;
    if (count > 0) rest.remove_prefix(count);
  }
}

void Channel::sendReceiving(const Frame& frame) {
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

bool Channel::readable(Duration within) const {
  pollfd input{.fd = in_, .events = POLLIN};
  const auto millis = std::chrono::ceil<std::chrono::milliseconds>(within);
  return poll(&input, 1, static_cast<int>(millis.count())) > 0;
}

bool Channel::receive() {
  std::array<char, 16 << 10> piece;
  const ssize_t count = TEMP_FAILURE_RETRY(read(in_, piece.data(), piece.size()));
  if (count <= 0) return false;
  received_.erase(0, std::exchange(taken_, 0));
  received_.append(piece.data(), count);
  return true;
}

std::optional<Frame> Channel::take() {
  std::string_view rest = std::string_view(received_).substr(taken_);
  if (rest.size() < sizeof(std::size_t)) return std::nullopt;
  const auto size = live::take<std::size_t>(rest);
  if (rest.size() < size) return std::nullopt;
  taken_ += sizeof size + size;
  return decode<Frame>(rest.substr(0, size));
}

std::optional<Frame> Channel::await() {
  std::optional<Frame> frame = take();
  while (!frame && receive()) frame = take();
  return frame;
}

std::optional<std::string> Channel::takeLineAfter(std::string_view mark) {
  const std::size_t start = received_.find(mark, taken_);
  if (start == std::string::npos) return std::nullopt;
  const std::size_t end = received_.find('\n', start + mark.size());
  if (end == std::string::npos) return std::nullopt;
  taken_ = end + 1;
  return received_.substr(start + mark.size(), end - start - mark.size());
}

}  // namespace moonquake::live
