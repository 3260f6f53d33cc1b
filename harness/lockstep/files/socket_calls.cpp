// The calls that create, connect and describe sockets and pipes.
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/files/network.h"
#include "harness/lockstep/files/socket_io.h"
#include "harness/lockstep/scheduler/spinning.h"

namespace moonquake::lockstep {
namespace {

using enum Socket::State;

long createSocket(int domain, int type_and_flags) {
  const int type = type_and_flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (domain != AF_UNIX && domain != AF_INET && domain != AF_INET6) return -EAFNOSUPPORT;
  if (type != SOCK_STREAM && type != SOCK_DGRAM && (type != SOCK_SEQPACKET || domain != AF_UNIX))
    return type == SOCK_RAW ? -EPERM : -ESOCKTNOSUPPORT;
  Socket socket{.domain = domain, .type = type, .owner_pid = currentProcess().id};
  if (domain == AF_INET) socket.local.ip = IpAddress::v4(INADDR_ANY);
  return openFile(std::move(socket), type_and_flags);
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
  const Socket end{.domain = domain,
                   .type = type_and_flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC),
                   .owner_pid = currentProcess().id};
  return createJoinedPair(end, end, type_and_flags, fds);
}

long createPipeWithFlags(int* fds, int flags) {
  return createJoinedPair({.cannot_send = true}, {.cannot_receive = true}, flags, fds);
}

long createPipe(int* fds) { return createPipeWithFlags(fds, 0); }

long bindCall(int fd, const void* given, socklen_t size) {
  return onSocket(fd, [&](File& file) {
    SocketAddress address;
    const long error = address.parse(socketOf(file).domain, given, size);
    return error != 0 ? error : bindSocket(file, address);
  });
}

long listenCall(int fd) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& socket = socketOf(file);
    if (socket.type == SOCK_DGRAM) return -EOPNOTSUPP;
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

void queueConnection(File& client, File& listener_file, const SocketAddress& address) {
  Socket& listener = socketOf(listener_file);
  File& server = *makeShared<File>(Socket{.domain = listener.domain,
                                          .type = listener.type,
                                          .local = address,
                                          .owner_pid = listener.owner_pid,
                                          .options = listener.options},
                                   1);
  socketOf(client).owner_pid = currentProcess().id;
  join(client, server);
  listener.backlog.push_back(&server);
  noteProgress();
  notify(listener_file, EPOLLIN);
  notify(client, EPOLLOUT);
}

long reportConnect(Socket& socket) {
  socket.connect_unreported = false;
  if (socket.state == kConnected) return 0;
  socket.state = kUnconnected;
  socket.cannot_receive = socket.cannot_send = false;
  return socket.error != 0 ? -std::exchange(socket.error, 0) : -ECONNABORTED;
}

long connectSocket(File& file, SocketAddress address) {
  Socket& socket = socketOf(file);
  if (socket.connect_unreported) return reportConnect(socket);
  if (socket.type != SOCK_DGRAM && socket.state != kUnconnected) return -EISCONN;
  if (socket.isIp() && address.ip.isWildcard()) address.ip = IpAddress::v4(INADDR_LOOPBACK);
  if (const long error = bindForDestination(file, address)) return error;
  if (address.name_bytes[0] != '\0') {
    if (const long error = raw(SYS_access, HostPath(address.name_bytes.data()).get(), W_OK))
      return error;
  }
  File* receiver = findReceiver(socket, address);
  if (receiver == nullptr && !socket.isIp()) return -ECONNREFUSED;
  if (socket.type == SOCK_DGRAM) {
    socket.remote = address;
    socket.state = kConnected;
    return 0;
  }
  if (receiver != nullptr) {
    queueConnection(file, *receiver, address);
  } else {
    abortConnection(file, ECONNREFUSED);
  }
  socket.connect_unreported = file.nonblocking && socket.isTcp();
  return socket.connect_unreported ? -EINPROGRESS : reportConnect(socket);
}

long connectCall(int fd, const void* given, socklen_t size) {
  return onSocket(fd, [&](File& file) {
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
    } else if (socket.state != kConnected && socket.isTcp()) {
      return -ENOTCONN;
    } else {
      if (how != SHUT_WR) socket.cannot_receive = true;
      if (how != SHUT_RD) stopSending(socket);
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

long setOption(int fd, int level, int name, const void* value, socklen_t size) {
  return onSocket(fd, [&](File& file) -> long {
    if (level != SOL_SOCKET && !socketOf(file).isIp()) return -EOPNOTSUPP;
    auto& stored = socketOf(file).options[{level, name}] = {};
    return lockstepCopy(stored.data(), value, std::min<std::size_t>(size, stored.size())) ? 0
                                                                                          : -EFAULT;
  });
}

long getOption(int fd, int level, int name, void* value, socklen_t* size) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& socket = socketOf(file);
    const auto give = [&](const auto& result) {
      *size = std::min<socklen_t>(*size, sizeof result);
      return lockstepCopy(value, &result, *size) ? 0 : -EFAULT;
    };
    if (level == IPPROTO_TCP && name == TCP_INFO)
      return give(tcp_info{std::uint8_t(socket.state == kConnected ? TCP_ESTABLISHED : TCP_CLOSE)});
    switch (level == SOL_SOCKET ? name : 0) {
      case SO_DOMAIN:
        return give(socket.domain);
      case SO_TYPE:
        return give(socket.type);
      case SO_PROTOCOL:
        return give(!socket.isIp() ? 0 : int{socket.isTcp() ? IPPROTO_TCP : IPPROTO_UDP});
      case SO_ACCEPTCONN:
        return give(socket.state == kListening ? 1 : 0);
      case SO_ERROR:
        return give(std::exchange(socket.error, 0));
      case SO_SNDBUF:
      case SO_RCVBUF:
        return give(static_cast<int>(capacityOf(socket) / 2));
      case SO_PEERCRED:
        return give(ucred{socket.peer_pid, static_cast<uid_t>(raw(SYS_geteuid)),
                          static_cast<gid_t>(raw(SYS_getegid))});
      default:
        return give(socket.option<std::array<char, 16>>(level, name));
    }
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
  table.add<setOption>(SYS_setsockopt);
  table.add<getOption>(SYS_getsockopt);
}

}  // namespace moonquake::lockstep
