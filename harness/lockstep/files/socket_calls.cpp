// The calls that create, connect and describe sockets and pipes.
#include <fcntl.h>
#include <linux/netlink.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/files/network.h"
#include "harness/lockstep/files/route_netlink.h"
#include "harness/lockstep/files/socket_io.h"
#include "harness/lockstep/files/tcp.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

using enum Socket::State;

/// The sysctl somaxconn.
constexpr unsigned kMaxBacklog = 4096;

long createNetlinkSocket(int flags, int protocol) {
  if (protocol != NETLINK_ROUTE) return -EPROTONOSUPPORT;
  Socket socket = newSocket(AF_NETLINK, SOCK_DGRAM);
  socket.local.port = kNetlinkPort;
  return openFile(std::move(socket), flags);
}

long createSocket(int domain, int type_and_flags, int protocol) {
  if (domain == AF_NETLINK) return createNetlinkSocket(type_and_flags, protocol);
  const int type = type_and_flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (domain != AF_UNIX && domain != AF_INET && domain != AF_INET6) return -EAFNOSUPPORT;
  if (type != SOCK_STREAM && type != SOCK_DGRAM && (type != SOCK_SEQPACKET || domain != AF_UNIX))
    return type == SOCK_RAW ? -EPERM : -ESOCKTNOSUPPORT;
  return openFile(newSocket(domain, type), type_and_flags);
}

long createJoinedPair(Socket first, Socket second, int flags, int* fds) {
  const long one = openFile(std::move(first), flags);
  if (one < 0) return one;
  const long other = openFile(std::move(second), flags);
  if (other < 0) {
    setFile(currentProcess(), one, nullptr);
    raw(SYS_close, one);
    return other;
  }
  join(*fileOf(one), *fileOf(other));
  fds[0] = static_cast<int>(one);
  fds[1] = static_cast<int>(other);
  return 0;
}

long createSocketPair(int domain, int type_and_flags, int /*protocol*/, int* fds) {
  if (domain != AF_UNIX) return -EOPNOTSUPP;
  const Socket end = newSocket(domain, type_and_flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC));
  return createJoinedPair(end, end, type_and_flags, fds);
}

long createPipeWithFlags(int* fds, int flags) {
  Socket reader = newSocket(AF_UNSPEC, SOCK_STREAM);
  Socket writer = reader;
  reader.cannot_send = writer.cannot_receive = true;
  const long error = createJoinedPair(std::move(reader), std::move(writer), flags, fds);
  if (error == 0) fileOf(fds[1])->inode = fileOf(fds[0])->inode;
  return error;
}

long createPipe(int* fds) { return createPipeWithFlags(fds, 0); }

long bindCall(int fd, const void* given, socklen_t size) {
  return onSocket(fd, [&](File& file) {
    if (socketOf(file).domain == AF_NETLINK) return 0L;
    SocketAddress address;
    const long error = address.parse(socketOf(file).domain, given, size);
    return error != 0 ? error : bindSocket(file, address);
  });
}

long listenCall(int fd, unsigned backlog) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& socket = socketOf(file);
    if (socket.type == SOCK_DGRAM) return -EOPNOTSUPP;
    socket.max_backlog = std::min(backlog, kMaxBacklog);
    if (socket.state == kListening) return 0;
    if (socket.state != kUnconnected || (!socket.bound && !socket.isIp())) return -EINVAL;
    if (const long error = socket.bound ? 0 : bindSocket(file, socket.local)) return error;
    if (socket.isIp() && socket.option(SOL_SOCKET, SO_REUSEPORT) == 0) {
      File* other = findReceiver(socket, socket.local);
      if (other != nullptr && socketOf(*other).local.ip == socket.local.ip) return -EADDRINUSE;
    }
    socket.state = kListening;
    socket.owner_pid = currentProcess().id;
    return 0;
  });
}

/// Waits for the handshake to end, and reports how it did. If it cannot wait, it returns `pending`.
long finishTcpConnect(File& file, long pending) {
  Socket& socket = socketOf(file);
  const Nanos deadline = deadlineOf(socket, SO_SNDTIMEO);
  while (socket.state == kConnecting) {
    if (const long error = awaitFile(file, EPOLLOUT, false, deadline))
      return error == -EAGAIN ? pending : error;
  }
  socket.connect_unreported = false;
  if (socket.state == kConnected) return 0;
  socket.state = kUnconnected;
  socket.cannot_receive = socket.cannot_send = false;
  return socket.error != 0 ? -std::exchange(socket.error, 0) : -ECONNABORTED;
}

long connectUnixSocket(File& file, const SocketAddress& address) {
  const Socket& socket = socketOf(file);
  const Nanos deadline = deadlineOf(socket, SO_SNDTIMEO);
  for (;;) {
    File* listener = findReceiver(socket, address);
    if (listener == nullptr) return -ECONNREFUSED;
    if (!hasFullBacklog(socketOf(*listener))) {
      queueConnection(file, *listener, address);
      return 0;
    }
    // To watch the listener would keep it open, so the caller tries again after a while.
    const long error = awaitFile(file, 0, false, std::min(deadline, machine().now + kMillisecond));
    if (error != -EAGAIN || file.nonblocking || machine().now >= deadline) return error;
  }
}

long connectSocket(File& file, SocketAddress address) {
  Socket& socket = socketOf(file);
  if (socket.connect_unreported) return finishTcpConnect(file, -EALREADY);
  if (socket.type != SOCK_DGRAM && socket.state != kUnconnected) return -EISCONN;
  if (socket.isIp() && address.ip.isWildcard()) address.ip = IpAddress::v4(INADDR_LOOPBACK);
  if (const long error = bindForDestination(file, address)) return error;
  if (address.name_bytes[0] != '\0') {
    if (const long error = raw(SYS_access, HostPath(address.name_bytes.data()).get(), W_OK))
      return error;
  }
  if (socket.type == SOCK_DGRAM) {
    if (!socket.isIp() && findReceiver(socket, address) == nullptr) return -ECONNREFUSED;
    socket.remote = address;
    socket.state = kConnected;
    return 0;
  }
  socket.owner_pid = currentProcess().id;
  noteProgress();
  if (!socket.isTcp()) return connectUnixSocket(file, address);
  socket.remote = address;
  socket.connect_unreported = true;
  startHandshake(file);
  return file.nonblocking ? -EINPROGRESS : finishTcpConnect(file, -EINPROGRESS);
}

long connectCall(int fd, const void* given, socklen_t size) {
  return onSocket(fd, [&](File& file) {
    if (socketOf(file).domain == AF_NETLINK) return 0L;
    SocketAddress address;
    const long error = address.parse(socketOf(file).domain, given, size);
    return error != 0 ? error : connectSocket(file, address);
  });
}

long acceptWithFlags(int fd, void* address, socklen_t* size, int flags) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& listener = socketOf(file);
    const Nanos deadline = deadlineOf(listener, SO_RCVTIMEO);
    while (listener.backlog.empty() || listener.state != kListening) {
      if (listener.state != kListening) return -EINVAL;
      if (const long error = awaitFile(file, EPOLLIN, false, deadline)) return error;
    }
    File& accepted = *listener.backlog.front();
    const long accepted_fd = addDescriptor(accepted, flags);
    if (accepted_fd < 0) return accepted_fd;
    listener.backlog.pop_front();
    accepted.nonblocking = (flags & SOCK_NONBLOCK) != 0;
    socketOf(accepted).remote.write(listener.domain, address, size);
    armIdleTimer(accepted);
    release(accepted);
    noteProgress();
    return accepted_fd;
  });
}

long acceptCall(int fd, void* address, socklen_t* size) {
  return acceptWithFlags(fd, address, size, 0);
}

long shutdownCall(int fd, int how) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& socket = socketOf(file);
    if (socket.state == kListening) {
      if (how != SHUT_WR) socket.state = kUnconnected;
    } else if (socket.state == kConnecting) {
      abortConnection(file, ECONNRESET);
    } else if (socket.state != kConnected && socket.isTcp()) {
      return -ENOTCONN;
    } else {
      if (how != SHUT_WR) socket.cannot_receive = true;
      if (how != SHUT_RD) stopSending(file);
    }
    notify(file, eventsOf(socket));
    return 0;
  });
}

long getOwnAddress(int fd, void* address, socklen_t* size) {
  return onSocket(fd, [&](File& file) {
    socketOf(file).local.write(socketOf(file).domain, address, size);
    return 0L;
  });
}

long getPeerAddress(int fd, void* address, socklen_t* size) {
  return onSocket(fd, [&](File& file) -> long {
    const Socket& socket = socketOf(file);
    if (socket.state != kConnected) return -ENOTCONN;
    socket.remote.write(socket.domain, address, size);
    return 0;
  });
}

}  // namespace

void addSocketCalls(CallTable& table) {
  table.add<createSocket>(SYS_socket);
  table.add<createSocketPair>(SYS_socketpair);
  table.add<createPipe>(SYS_pipe);
  table.add<createPipeWithFlags>(SYS_pipe2);
  table.add<bindCall>(SYS_bind, Observed::kOnEmulatedFile);
  table.add<listenCall>(SYS_listen, Observed::kOnEmulatedFile);
  table.add<connectCall>(SYS_connect, Observed::kOnEmulatedFile);
  table.add<acceptCall>(SYS_accept, Observed::kOnEmulatedFile);
  table.add<acceptWithFlags>(SYS_accept4, Observed::kOnEmulatedFile);
  table.add<shutdownCall>(SYS_shutdown, Observed::kOnEmulatedFile);
  table.add<getOwnAddress>(SYS_getsockname);
  table.add<getPeerAddress>(SYS_getpeername);
}

}  // namespace moonquake::lockstep
