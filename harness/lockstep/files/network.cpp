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
    if (other.host != socket.host) return false;
    if (!covers(socket, address.ip, other.local.ip) && !covers(other, other.local.ip, address.ip))
      return false;
    const auto both_have = [&](int name) {
      return may_share && socket.option(SOL_SOCKET, name) != 0 &&
             other.option(SOL_SOCKET, name) != 0;
    };
    return !both_have(SO_REUSEPORT) &&
           (!both_have(SO_REUSEADDR) || other.state == Socket::State::kListening);
  });
}

long chooseAddress(const Socket& socket, SocketAddress& address) {
  for (int tries = 0; tries < kEphemeralPorts; ++tries) {
    std::uint16_t& next = network().hosts[socket.host].next_port;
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

LinkState* partitionOf(const Socket& socket, const SocketAddress& remote, Direction direction) {
  Network& net = network();
  if (net.links.empty() || !socket.isIp()) return nullptr;
  Link link{socket.host, hostOf(socket, remote.ip),
            socket.local.port == net.control_port || remote.port == net.control_port};
  if (direction == Direction::kInbound) std::swap(link.from, link.to);
  const auto found = net.links.find(link);
  return found != net.links.end() && found->second.partitioned ? &found->second : nullptr;
}

}  // namespace

Network& network() {
  if (machine().network == nullptr) machine().network = makeShared<Network>();
  return *machine().network;
}

long bindSocket(File& file, const SocketAddress& address) {
  Socket& socket = socketOf(file);
  if (socket.bound) return -EINVAL;
  if (socket.isIp() && hostOf(socket, address.ip) != socket.host) return -EADDRNOTAVAIL;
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
  const HostAddress host = hostOf(socket, destination.ip);
  if (host == 0) return -ENETUNREACH;
  if (host != socket.host && socket.local.ip.isLoopback()) return -EINVAL;
  const IpAddress source = sourceFor(socket, destination.ip);
  if (!socket.bound) return bindSocket(file, {.ip = source});
  if (socket.local.ip.isWildcard() && socket.isTcp()) socket.local.ip = source;
  return 0;
}

void unbind(File& file) {
  if (std::exchange(socketOf(file).bound, false)) std::erase(network().bound, &file);
}

HostAddress hostOf(const Socket& sender, const IpAddress& ip) {
  if (ip.isLoopback() || ip.isWildcard()) return sender.host;
  return ip.isV4() && network().hosts.contains(ip.toV4()) ? ip.toV4() : 0;
}

IpAddress sourceFor(const Socket& sender, const IpAddress& destination) {
  if (!destination.isV4()) return destination;
  return IpAddress::v4(destination.isLoopback() ? INADDR_LOOPBACK : sender.host);
}

File* findReceiver(const Socket& sender, const SocketAddress& address) {
  const HostAddress host = hostOf(sender, address.ip);
  File* found = nullptr;
  for (File* file : network().bound) {
    const Socket& socket = socketOf(*file);
    if (socket.local.port != address.port || !isSameProtocol(sender, socket)) continue;
    if (socket.type != SOCK_DGRAM && socket.state != Socket::State::kListening) continue;
    if (socket.local.name() != address.name()) continue;
    if (socket.isIp() && (socket.host != host || !covers(socket, socket.local.ip, address.ip)))
      continue;
    if (found == nullptr || !socket.isIp() || !socket.local.ip.isWildcard()) found = file;
  }
  return found;
}

bool isPartitioned(const Socket& socket, const SocketAddress& remote, Direction direction) {
  return partitionOf(socket, remote, direction) != nullptr;
}

bool dropsPacket(const Socket& socket, const SocketAddress& remote, Direction direction) {
  LinkState* link = partitionOf(socket, remote, direction);
  if (link != nullptr) ++link->dropped_packets;
  return link != nullptr;
}

}  // namespace moonquake::lockstep
