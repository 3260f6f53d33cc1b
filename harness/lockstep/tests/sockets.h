// What the tests of sockets share.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <string>
#include <string_view>

#include "engine/util/file_descriptor.h"
#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {

inline FileDescriptor ipSocket(int type = SOCK_STREAM) {
  return FileDescriptor(socket(AF_INET, type, 0));
}

inline sockaddr_in ipAddress(const std::string& host, std::uint16_t port = 0) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host.c_str())}};
}

template <typename Address>
long bindTo(const FileDescriptor& fd, const Address& address) {
  return resultOf(bind(fd.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

template <typename Address>
long connectTo(const FileDescriptor& fd, const Address& address) {
  return resultOf(connect(fd.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

inline sockaddr_in ownAddress(const FileDescriptor& fd) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  EXPECT_EQ(getsockname(fd.fd(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  return address;
}

template <typename Value>
long setSocketOption(const FileDescriptor& fd, int level, int name, Value value) {
  return resultOf(setsockopt(fd.fd(), level, name, &value, sizeof value));
}

inline int socketOption(const FileDescriptor& fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  EXPECT_EQ(getsockopt(fd.fd(), level, name, &value, &size), 0);
  return value;
}

inline void setNonblocking(const FileDescriptor& fd) { fcntl(fd.fd(), F_SETFL, O_NONBLOCK); }

/// Waits for one of the events, or an error, and returns what poll does.
inline int awaitEvents(const FileDescriptor& fd, short events, int milliseconds = 10'000) {
  pollfd entry{.fd = fd.fd(), .events = events};
  poll(&entry, 1, milliseconds);
  return entry.revents;
}

inline long sendText(const FileDescriptor& fd, std::string_view text, int flags = 0) {
  return resultOf(send(fd.fd(), text.data(), text.size(), flags | MSG_NOSIGNAL));
}

/// Returns what one call gives: bytes, "" at the end of the stream, or an errno's name.
inline std::string receiveText(const FileDescriptor& fd, int flags = 0) {
  std::string text(256, '\0');
  const ssize_t size = recv(fd.fd(), text.data(), text.size(), flags);
  return size < 0 ? strerrorname_np(errno) : text.substr(0, size);
}

/// Sends until the buffers are full, and returns how much that took.
inline std::size_t fillBuffers(const FileDescriptor& fd) {
  const std::string piece(4096, 'x');
  std::size_t total = 0;
  for (long sent = 0; (sent = sendText(fd, piece, MSG_DONTWAIT)) > 0;) total += sent;
  return total;
}

struct TcpConnection {
  /// The client may have its options set, and the listener be in another namespace.
  explicit TcpConnection(FileDescriptor unconnected = ipSocket(),
                         const FileDescriptor& listener = ipSocket(),
                         const std::string& host = "127.0.0.1")
      : client(std::move(unconnected)) {
    EXPECT_EQ(bindTo(listener, ipAddress(host)), 0);
    EXPECT_EQ(listen(listener.fd(), 1), 0);
    const long connected = connectTo(client, ownAddress(listener));
    EXPECT_EQ(connected, 0);
    if (connected == 0) server = FileDescriptor(accept(listener.fd(), nullptr, nullptr));
  }

  FileDescriptor client;
  FileDescriptor server;
};

}  // namespace moonquake::lockstep
