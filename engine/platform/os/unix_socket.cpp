#include "engine/platform/os/unix_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "engine/util/text/errno_text.h"

namespace moonquake::os {
namespace {

Status unixSocketError(const char* what) {
  return Status::Unavailable(errorText(errno)).withContext(what);
}

/// `call` is `bind` or `connect`.
template <typename Call>
Socket openAtName(std::string_view name, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Socket opened([] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!opened || call(opened.fd(), reinterpret_cast<const sockaddr*>(&address),
                      offsetof(sockaddr_un, sun_path) + 1 + length) == 0) {
    return opened;
  }
  const int error = errno;
  opened = Socket();
  errno = error;
  return opened;
}

/// A message of a tag, with room for one descriptor.
struct ScmRightsMessage {
  ScmRightsMessage() {
    message.msg_iov = &data;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = CMSG_LEN(sizeof(int));
  }
  ScmRightsMessage(const ScmRightsMessage&) = delete;
  ScmRightsMessage& operator=(const ScmRightsMessage&) = delete;

  std::uint64_t tag = 0;
  iovec data{&tag, sizeof tag};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

}  // namespace

std::string unixSocketScope() {
  std::array<char, 37> boot{};
  const FileDescriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  struct stat network{};
  if (!file || read(file.fd(), boot.data(), boot.size() - 1) <= 0 ||
      stat("/proc/thread-self/ns/net", &network) != 0) {
    return {};
  }
  return fmt::format("{} {}", boot.data(), network.st_ino);
}

Status listenUnix(std::string_view name, Socket& listener) {
  Socket opened = openAtName(name, bind);
  if (!opened || listen(opened.fd(), SOMAXCONN) != 0) {
    return unixSocketError("cannot listen on a Unix socket");
  }
  listener = std::move(opened);
  return {};
}

Socket acceptUnix(const Socket& listener) {
  return Socket([&listener] {
    return accept4(listener.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  });
}

Status connectUnix(std::string_view name, std::span<const std::byte> hello, Socket& socket) {
  Socket opened = openAtName(name, connect);
  if (!opened || send(opened.fd(), hello.data(), hello.size(), MSG_NOSIGNAL) < 0) {
    return unixSocketError("cannot reach the peer's Unix socket");
  }
  socket = std::move(opened);
  return {};
}

bool receiveHello(const Socket& socket, std::span<std::byte> hello) {
  return std::cmp_equal(recv(socket.fd(), hello.data(), hello.size(), MSG_TRUNC), hello.size());
}

Status sendDescriptor(int socket, int fd, std::uint64_t tag) {
  ScmRightsMessage rights;
  rights.tag = tag;
  cmsghdr* header = CMSG_FIRSTHDR(&rights.message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  if (sendmsg(socket, &rights.message, MSG_NOSIGNAL) < 0) {
    return unixSocketError("cannot pass a descriptor");
  }
  return {};
}

Status receiveDescriptor(int socket, FileDescriptor& descriptor, std::uint64_t tag) {
  // The limit keeps a peer that never stops sending from holding this thread.
  constexpr int kMaxSkipped = 256;
  for (int skipped = 0; skipped < kMaxSkipped; ++skipped) {
    ScmRightsMessage rights;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &rights.message, MSG_CMSG_CLOEXEC)) < 0) {
      return unixSocketError("cannot receive a descriptor");
    }
    const cmsghdr* header = CMSG_FIRSTHDR(&rights.message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS ||
        header->cmsg_len != CMSG_LEN(sizeof(int))) {
      break;
    }
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
    FileDescriptor received(fd);
    if (rights.tag != tag) continue;
    descriptor = std::move(received);
    return {};
  }
  return Status::Unavailable("a descriptor did not arrive; this process may have too many open");
}

void sendWakeup(const Socket& socket) { send(socket.fd(), "", 1, MSG_NOSIGNAL); }

bool receiveWakeups(const Socket& socket) {
  // The limit keeps a peer that never stops sending from holding this thread.
  constexpr int kMaxMessages = 16;
  for (int count = 0; count < kMaxMessages; ++count) {
    char byte = 0;
    const ssize_t size = recv(socket.fd(), &byte, 1, 0);
    if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  }
  return !peerClosed(socket);
}

bool peerClosed(const Socket& socket) {
  pollfd query{.fd = socket.fd(), .events = POLLRDHUP, .revents = 0};
  return poll(&query, 1, 0) > 0;
}

pid_t peerPid(const Socket& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

FileDescriptor openPeerPidfd(const Socket& socket) {
  // This is SO_PEERPIDFD, from Linux 6.5, which also works for a process in another PID namespace.
  constexpr int kPeerPidfd = 77;
  int fd = -1;
  socklen_t size = sizeof fd;
  if (getsockopt(socket.fd(), SOL_SOCKET, kPeerPidfd, &fd, &size) == 0) return FileDescriptor(fd);
  return FileDescriptor(static_cast<int>(syscall(SYS_pidfd_open, peerPid(socket), 0)));
}

bool processExited(const FileDescriptor& process) {
  pollfd query{.fd = process.fd(), .events = POLLIN, .revents = 0};
  return poll(&query, 1, 0) > 0;
}

}  // namespace moonquake::os
