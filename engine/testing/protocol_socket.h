// For tests that speak the engine's protocols themselves.
#pragma once

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "engine/control/messages.h"
#include "engine/transports/tcp/messages.h"

namespace moonquake::test {

/// A blocking socket to a loopback port.
class Socket {
 public:
  explicit Socket(std::uint16_t port) : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval limit{.tv_sec = 60};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    EXPECT_EQ(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  /// Takes one connection, on a port that `on_listening` is told.
  explicit Socket(const std::function<void(std::uint16_t)>& on_listening) {
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(listener, reinterpret_cast<const sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(listener, 1), 0);
    getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size);
    on_listening(ntohs(address.sin_port));
    fd_ = accept(listener, nullptr, nullptr);
    close(listener);
  }
  ~Socket() { close(fd_); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  void write(std::string_view bytes) const { send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  std::string read(std::size_t size) const {
    std::string bytes(size, '\0');
    if (size == 0) return bytes;
    bytes.resize(std::max<ssize_t>(0, recv(fd_, bytes.data(), size, MSG_WAITALL)));
    return bytes;
  }

  bool closedByPeer() const {
    char byte = 0;
    const ssize_t got = recv(fd_, &byte, 1, 0);
    return got == 0 || (got < 0 && errno == ECONNRESET);
  }

  /// As it was on the wire.
  std::string readFrame() const {
    const std::string length = read(kFrameLengthBytes);
    return length + read(frameLength(length).value_or(0));
  }

  /// Returns it as it was on the wire.
  template <typename Body>
  std::string say(MessageType type, std::uint64_t call, const Body& body) const {
    std::string frame = encodeFrame(type, call, body);
    if (seal) frame = seal->close(frame);
    write(frame);
    return frame;
  }

  /// The next frame's type, with its body in `body`.
  template <typename Body>
  MessageType hear(Body& body) const {
    const std::string bytes = read(frameLength(read(kFrameLengthBytes)).value_or(0));
    Frame frame = decodeFrame(bytes).value_or(Frame{});
    std::string plain;
    EXPECT_TRUE(!seal || seal->open(frame, plain));
    wire::decode(frame.body, body);
    return frame.type;
  }

  template <typename Request>
  typename Request::Reply call(const Request& request) const {
    say(Request::kType, 1, request);
    typename Request::Reply reply;
    EXPECT_EQ(hear(reply), MessageType::kReply);
    return reply;
  }

  void writeHeader(const tcp::Header& header) const {
    write({reinterpret_cast<const char*>(&header), sizeof header});
  }

  tcp::Header readHeader() const {
    tcp::Header header;
    read(sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
    return header;
  }
  tcp::Op readOp() const { return readHeader().op; }

  mutable std::optional<Seal> seal;

 private:
  int fd_ = -1;
};

}  // namespace moonquake::test
