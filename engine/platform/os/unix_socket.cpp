#include "engine/platform/os/unix_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "engine/util/text/errno_text.h"

namespace moonquake::os {
namespace {

Status localSocketError(const char* what) {
  return Status::Unavailable(errorText(errno)).withContext(what);
}

/// `call` is `bind` or `connect`.
template <typename Call>
Socket openAtName(std::string_view name, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Socket made([] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!made || call(made.fd(), reinterpret_cast<const sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + 1 + length) == 0) {
    return made;
  }
  const int error = errno;
  made = Socket();
  errno = error;
  return made;
}

/// A message of one byte, with room for one descriptor.
struct Envelope {
  Envelope() {
    message.msg_iov = &data;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = CMSG_LEN(sizeof(int));
  }
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

}  // namespace

std::string localSocketRealm() {
  std::array<char, 37> boot{};
  const Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  struct stat network{};
  if (!file || read(file.fd(), boot.data(), boot.size() - 1) <= 0 ||
      stat("/proc/thread-self/ns/net", &network) != 0) {
    return {};
  }
  return fmt::format("{} {}", boot.data(), network.st_ino);
}

Status listenLocally(std::string_view name, Socket& listener) {
  Socket made = openAtName(name, bind);
  if (!made || listen(made.fd(), SOMAXCONN) != 0) {
    return localSocketError("cannot listen on a Unix socket");
  }
  listener = std::move(made);
  return {};
}

Socket acceptLocally(const Socket& listener) {
  return Socket([&listener] {
    return accept4(listener.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  });
}

Status connectLocally(std::string_view name, std::span<const std::byte> greeting, Socket& socket) {
  Socket made = openAtName(name, connect);
  if (!made || send(made.fd(), greeting.data(), greeting.size(), MSG_NOSIGNAL) < 0) {
    return localSocketError("cannot reach the peer's Unix socket");
  }
  socket = std::move(made);
  return {};
}

bool receiveGreeting(const Socket& socket, std::span<std::byte> greeting) {
  return std::cmp_equal(recv(socket.fd(), greeting.data(), greeting.size(), MSG_TRUNC),
                        greeting.size());
}

Status sendDescriptor(const Socket& socket, int fd) {
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  if (sendmsg(socket.fd(), &envelope.message, MSG_NOSIGNAL) < 0) {
    return localSocketError("cannot pass a descriptor");
  }
  return {};
}

Status receiveDescriptor(const Socket& socket, Descriptor& descriptor) {
  Envelope envelope;
  if (recvmsg(socket.fd(), &envelope.message, MSG_CMSG_CLOEXEC) < 0) {
    return localSocketError("cannot receive a descriptor");
  }
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS ||
      header->cmsg_len != CMSG_LEN(sizeof(int))) {
    return Status::Unavailable("a descriptor did not arrive; this process may have too many open");
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  descriptor = Descriptor(fd);
  return {};
}

bool otherEndClosed(const Socket& socket) {
  pollfd query{.fd = socket.fd(), .events = POLLRDHUP, .revents = 0};
  return poll(&query, 1, 0) > 0;
}

pid_t processAtOtherEnd(const Socket& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

Descriptor openProcessAtOtherEnd(const Socket& socket) {
  // SO_PEERPIDFD, of Linux 6.5, which also serves for a process in another namespace.
  constexpr int kPeerPidfd = 77;
  int fd = -1;
  socklen_t size = sizeof fd;
  if (getsockopt(socket.fd(), SOL_SOCKET, kPeerPidfd, &fd, &size) == 0) return Descriptor(fd);
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_open, processAtOtherEnd(socket), 0)));
}

bool processEnded(const Descriptor& process) {
  pollfd query{.fd = process.fd(), .events = POLLIN, .revents = 0};
  return poll(&query, 1, 0) > 0;
}

}  // namespace moonquake::os
