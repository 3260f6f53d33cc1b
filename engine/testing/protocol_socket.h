// A socket for tests that speak the engine's wire protocols directly.
#pragma once

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "engine/control/messages.h"
#include "engine/transports/stream/messages.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::test {

/// A blocking loopback socket, with helpers for control frames and for the TCP transport's headers.
class ProtocolSocket {
 public:
  explicit ProtocolSocket(std::uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval timeout{.tv_sec = 60};
    setsockopt(socket_.fd(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    EXPECT_EQ(connect(socket_.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
  }
  /// Listens on a free port, passes that port to `on_listening`, and accepts one connection.
  explicit ProtocolSocket(const std::function<void(std::uint16_t)>& on_listening) {
    const FileDescriptor listener(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(listener.fd(), reinterpret_cast<const sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(listener.fd(), 1), 0);
    getsockname(listener.fd(), reinterpret_cast<sockaddr*>(&address), &size);
    on_listening(ntohs(address.sin_port));
    socket_ = FileDescriptor(accept(listener.fd(), nullptr, nullptr));
  }

  void write(std::string_view bytes) const {
    send(socket_.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  std::string read(std::size_t size) const {
    std::string bytes(size, '\0');
    if (size == 0) return bytes;
    bytes.resize(std::max<ssize_t>(0, recv(socket_.fd(), bytes.data(), size, MSG_WAITALL)));
    return bytes;
  }

  bool closedByPeer() const {
    char byte = 0;
    const ssize_t got = recv(socket_.fd(), &byte, 1, 0);
    return got == 0 || (got < 0 && errno == ECONNRESET);
  }

  /// Returns the next frame as it was on the wire.
  std::string readFrame() const {
    const std::string length = read(kFrameLengthBytes);
    return length + read(frameLength(length).value_or(0));
  }

  /// Returns the frame as it was on the wire.
  template <typename Body>
  std::string sendFrame(MessageType type, std::uint64_t call_id, const Body& body) const {
    std::string frame = encodeFrame(type, call_id, body);
    if (keys) frame = keys->encrypt(frame);
    write(frame);
    return frame;
  }

  /// Returns the next frame's type, and decodes its body into `body`.
  template <typename Body>
  MessageType receiveFrame(Body& body) const {
    const std::string bytes = read(frameLength(read(kFrameLengthBytes)).value_or(0));
    ControlFrame frame = decodeFrame(bytes).value_or(ControlFrame{});
    std::string plain;
    EXPECT_TRUE(!keys || keys->decrypt(frame, plain));
    wire::decode(frame.body, body);
    return frame.type;
  }

  template <typename Request>
  typename Request::Reply call(const Request& request) const {
    sendFrame(Request::kType, 1, request);
    typename Request::Reply reply;
    EXPECT_EQ(receiveFrame(reply), MessageType::kReply);
    return reply;
  }

  void writeHeader(const stream::MessageHeader& header) const {
    write({reinterpret_cast<const char*>(&header), sizeof header});
  }

  stream::MessageHeader readHeader() const {
    stream::MessageHeader header;
    read(sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
    return header;
  }
  stream::MessageOp readOp() const { return readHeader().op; }

  mutable std::optional<SessionKeys> keys;

 private:
  FileDescriptor socket_;
};

}  // namespace moonquake::test
