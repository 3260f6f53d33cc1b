#include "harness/lockstep/files/network.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {
namespace {

constexpr int kFirstEphemeralPort = 32768;
constexpr int kEphemeralPorts = 28232;

Network& network() {
  if (machine().network == nullptr) machine().network = makeShared<Network>();
  return *machine().network;
}

bool isSameProtocol(const Socket& one, const Socket& other) {
  return one.type == other.type && one.isIp() == other.isIp();
}

/// Whether a socket that is bound to `own` also has the address `ip`.
bool covers(const Socket& socket, const IpAddress& own, const IpAddress& ip) {
  if (!own.isWildcard()) return own == ip;
  if (own.isV4()) return ip.isV4();
  return !ip.isV4() || socket.option(IPPROTO_IPV6, IPV6_V6ONLY) == 0;
}

bool isInUse(const Socket& socket, const SocketAddress& address, bool may_share) {
  return std::ranges::any_of(network().bound, [&](File* file) {
    const Socket& other = socketOf(*file);
    if (other.local.port != address.port || !isSameProtocol(socket, other)) return false;
    if (!socket.isIp()) return other.local.name() == address.name();
    if (!covers(socket, address.ip, other.local.ip) && !covers(other, other.local.ip, address.ip))
      return false;
    const auto both_have = [&](int name) {
      return may_share && socket.option(SOL_SOCKET, name) != 0 &&
             other.option(SOL_SOCKET, name) != 0;
    };
    return !both_have(SO_REUSEPORT) &&
           !(both_have(SO_REUSEADDR) && other.state != Socket::State::kListening);
  });
}

long chooseAddress(const Socket& socket, SocketAddress& address) {
  for (int tries = 0; tries < kEphemeralPorts; ++tries) {
    std::uint16_t& next = network().next_port;
    const int port = kFirstEphemeralPort + std::exchange(next, (next + 1) % kEphemeralPorts);
    if (socket.isIp()) {
      address.port = port;
    } else {
      address.name_size = 1 + (Text() << port).view().copy(address.name_bytes.data() + 1, 5);
    }
    if (!isInUse(socket, address, /*may_share=*/false)) return 0;
  }
  return -EADDRINUSE;
}

}  // namespace

long bindSocket(File& file, const SocketAddress& address) {
  Socket& socket = socketOf(file);
  if (socket.bound) return -EINVAL;
  SocketAddress chosen = address;
  if (address.port == 0 && address.name_size == 0) {
    if (const long error = chooseAddress(socket, chosen)) return error;
  } else if (address.name_bytes[0] != '\0') {
    // A real file stands for the name, so that programs can see it and unlink it.
    const HostPath path(address.name_bytes.data());
    const long error = raw(SYS_mknodat, AT_FDCWD, path.get(), S_IFSOCK | 0777, 0);
    if (error != 0) return error == -EEXIST ? -EADDRINUSE : error;
  } else if (isInUse(socket, address, /*may_share=*/true)) {
    return -EADDRINUSE;
  }
  socket.local = chosen;
  socket.bound = true;
  network().bound.push_back(&file);
  return 0;
}

long bindForDestination(File& file, const SocketAddress& destination) {
  Socket& socket = socketOf(file);
  if (!socket.isIp()) return 0;
  const bool on_v4_loopback = destination.ip.isV4() && destination.ip.isLoopback();
  const IpAddress source = on_v4_loopback ? IpAddress::v4(INADDR_LOOPBACK) : destination.ip;
  if (!socket.bound) return bindSocket(file, {.ip = source});
  if (socket.local.ip.isWildcard() && socket.isTcp()) socket.local.ip = source;
  return 0;
}

void unbind(File& file) {
  if (std::exchange(socketOf(file).bound, false)) std::erase(network().bound, &file);
}

File* findReceiver(const Socket& sender, const SocketAddress& address) {
  File* found = nullptr;
  for (File* file : network().bound) {
    const Socket& socket = socketOf(*file);
    if (socket.local.port != address.port || !isSameProtocol(sender, socket)) continue;
    if (socket.type != SOCK_DGRAM && socket.state != Socket::State::kListening) continue;
    if (socket.local.name() != address.name()) continue;
    if (socket.isIp() && !covers(socket, socket.local.ip, address.ip)) continue;
    if (found == nullptr || !socket.isIp() || !socket.local.ip.isWildcard()) found = file;
  }
  return found;
}

}  // namespace moonquake::lockstep
