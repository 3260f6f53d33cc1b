// setsockopt and getsockopt. An option that changes nothing here is only remembered.
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/files/socket_io.h"
#include "harness/lockstep/files/tcp.h"

namespace moonquake::lockstep {
namespace {

/// The sysctls wmem_max and rmem_max.
constexpr unsigned kMaxBufferRequest = 208 << 10;
constexpr unsigned kMinSendBuffer = 4608;
constexpr unsigned kMinReceiveBuffer = 2304;

bool isInRange(int level, int name, int value) {
  switch (level == IPPROTO_TCP ? name : 0) {
    case TCP_KEEPIDLE:
    case TCP_KEEPINTVL:
      return value >= 1 && value <= INT16_MAX;
    case TCP_KEEPCNT:
    case TCP_SYNCNT:
      return value >= 1 && value <= INT8_MAX;
    case TCP_USER_TIMEOUT:
      return value >= 0;
    default:
      return true;
  }
}

long setOption(int fd, int level, int name, const void* value, socklen_t size) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& socket = socketOf(file);
    if (level != SOL_SOCKET && socket.domain == AF_UNIX) return -EOPNOTSUPP;
    if (level == IPPROTO_TCP && !socket.isTcp()) return -ENOPROTOOPT;
    Socket::OptionValue given{};
    if (!lockstepCopy(given.data(), value, std::min<std::size_t>(size, given.size())))
      return -EFAULT;
    int number = 0;
    lockstepCopy(&number, given.data(), sizeof number);
    if (!isInRange(level, name, number)) return -EINVAL;
    socket.options[{level, name}] = given;
    // Linux doubles the size, to allow for its own overhead.
    const unsigned bytes = 2 * std::min(static_cast<unsigned>(number), kMaxBufferRequest);
    if (level == SOL_SOCKET && name == SO_SNDBUF)
      socket.send_buffer = std::max(bytes, kMinSendBuffer);
    if (level == SOL_SOCKET && name == SO_RCVBUF)
      socket.receive_buffer = std::max(bytes, kMinReceiveBuffer);
    armIdleTimer(file);
    return 0;
  });
}

tcp_info infoOf(const Socket& socket) {
  using enum Socket::State;
  const int connected = socket.cannot_send      ? TCP_FIN_WAIT2
                        : socket.cannot_receive ? TCP_CLOSE_WAIT
                                                : TCP_ESTABLISHED;
  const int state = socket.state == kConnected    ? connected
                    : socket.state == kConnecting ? TCP_SYN_SENT
                    : socket.state == kListening  ? TCP_LISTEN
                                                  : TCP_CLOSE;
  return {.tcpi_state = static_cast<std::uint8_t>(state),
          .tcpi_retransmits = static_cast<std::uint8_t>(socket.tcp.retransmits),
          .tcpi_probes = static_cast<std::uint8_t>(socket.tcp.probes)};
}

long getOption(int fd, int level, int name, void* value, socklen_t* size) {
  return onSocket(fd, [&](File& file) -> long {
    Socket& socket = socketOf(file);
    const auto give = [&](const auto& result) {
      *size = std::min<socklen_t>(*size, sizeof result);
      return lockstepCopy(value, &result, *size) ? 0 : -EFAULT;
    };
    if (level == IPPROTO_TCP && name == TCP_INFO) return give(infoOf(socket));
    switch (level == SOL_SOCKET ? name : 0) {
      case SO_DOMAIN:
        return give(socket.domain);
      case SO_TYPE:
        return give(socket.type);
      case SO_PROTOCOL:
        return give(!socket.isIp() ? 0 : int{socket.isTcp() ? IPPROTO_TCP : IPPROTO_UDP});
      case SO_ACCEPTCONN:
        return give(socket.state == Socket::State::kListening ? 1 : 0);
      case SO_ERROR:
        return give(std::exchange(socket.error, 0));
      case SO_SNDBUF:
        return give(static_cast<int>(socket.send_buffer));
      case SO_RCVBUF:
        return give(static_cast<int>(socket.receive_buffer));
      case SO_PEERCRED:
        return give(ucred{socket.peer_pid, static_cast<uid_t>(raw(SYS_geteuid)),
                          static_cast<gid_t>(raw(SYS_getegid))});
      default:
        return give(socket.option<Socket::OptionValue>(level, name));
    }
  });
}

}  // namespace

void addSocketOptionCalls(CallTable& table) {
  table.add<setOption>(SYS_setsockopt);
  table.add<getOption>(SYS_getsockopt);
}

}  // namespace moonquake::lockstep
