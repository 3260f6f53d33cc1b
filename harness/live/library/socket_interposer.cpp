#include "harness/live/library/socket_interposer.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "harness/process/folder.h"

namespace moonquake::live {
namespace {

std::atomic<Sockets*> the_sockets;

int failWith(int error) {
  errno = error;
  return -1;
}

int optionOf(int fd, int level, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(fd, level, option, &value, &size) == 0 ? value : 0;
}

bool isEveryInterface(const Address& address) {
  return address.host == "0.0.0.0" || address.host == "::";
}

std::optional<Address> boundAddress(int fd) {
  sockaddr_storage raw{};
  socklen_t size = sizeof raw;
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&raw), &size) != 0) return std::nullopt;
  return addressOf(reinterpret_cast<sockaddr*>(&raw), size);
}

/// Calls `bind` or `connect` with an IPv4 address, in the form of the socket's family.
int callWith(int (*function)(int, const sockaddr*, socklen_t), int fd, const Address& address) {
  if (optionOf(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET) {
    sockaddr_in raw{.sin_family = AF_INET, .sin_port = htons(address.port)};
    inet_pton(AF_INET, address.host.c_str(), &raw.sin_addr);
    return function(fd, reinterpret_cast<sockaddr*>(&raw), sizeof raw);
  }
  sockaddr_in6 raw{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
  const bool only_v6 = optionOf(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0;
  inet_pton(AF_INET6, only_v6 ? "::1" : ("::ffff:" + address.host).c_str(), &raw.sin6_addr);
  return function(fd, reinterpret_cast<sockaddr*>(&raw), sizeof raw);
}

}  // namespace

std::optional<Address> addressOf(const sockaddr* raw, socklen_t size) {
  sockaddr_in6 six{};
  sockaddr_in four{};
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (raw == nullptr || size < sizeof four) return std::nullopt;
  std::memcpy(&four, raw, sizeof four);
  if (four.sin_family == AF_INET6) {
    std::memcpy(&six, raw, std::min<std::size_t>(size, sizeof six));
    if (!IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
      return Address{inet_ntop(AF_INET6, &six.sin6_addr, text.data(), text.size()),
                     ntohs(six.sin6_port)};
    }
    std::memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof four.sin_addr);
  } else if (four.sin_family != AF_INET) {
    return std::nullopt;
  }
  return Address{inet_ntop(AF_INET, &four.sin_addr, text.data(), text.size()),
                 ntohs(four.sin_port)};
}

bool isLoopback(const Address& address) {
  return address.host.starts_with("127.") || address.host == "::1";
}

std::vector<Address> listeningAddresses() {
  std::vector<Address> addresses;
  for (const int fd : harness::numbersIn("/proc/self/fd")) {
    if (optionOf(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0) continue;
    if (auto address = boundAddress(fd)) addresses.push_back(std::move(*address));
  }
  return addresses;
}

Sockets::Sockets(const Boot& boot, Env& env) : boot_(boot), site_(boot.sites[boot.node]) {
  if (boot.library.relayed) relay_.emplace(env, site_.name);
  the_sockets = this;
}

Sockets::~Sockets() { the_sockets = nullptr; }

template <auto Method, typename... Args>
int Sockets::enter(Args... args) {
  Sockets* sockets = the_sockets;
  return sockets != nullptr ? (sockets->*Method)(args...) : failWith(ENETDOWN);
}

Substitutes Sockets::substitutes() {
  return {
      {"bind",
       reinterpret_cast<void*>(&enter<&Sockets::bindSocket, int, const sockaddr*, socklen_t>)},
      {"listen", reinterpret_cast<void*>(&enter<&Sockets::listenOn, int, int>)},
      {"connect",
       reinterpret_cast<void*>(&enter<&Sockets::connectSocket, int, const sockaddr*, socklen_t>)},
  };
}

void Sockets::addSegmentName(const std::string& name) {
  const Lock lock(mutex_);
  segment_names_.insert(name);
}

int Sockets::bindSocket(int fd, const sockaddr* raw, socklen_t size) {
  const std::optional<Address> address = addressOf(raw, size);
  if (!address || boot_.library.in_namespace) return bind(fd, raw, size);
  if (address->port == site_.control_port) {
    const int on = 1;  // The node's host holds that port for it.
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  }
  if (isEveryInterface(*address)) return callWith(bind, fd, {site_.address, address->port});
  return isLoopback(*address) ? bind(fd, raw, size) : failWith(EADDRNOTAVAIL);
}

int Sockets::listenOn(int fd, int backlog) {
  const std::optional<Address> address = boundAddress(fd);
  const bool unbound = address && isEveryInterface(*address) && !boot_.library.in_namespace;
  if (unbound && callWith(bind, fd, {site_.address, 0}) != 0) return -1;
  return listen(fd, backlog);
}

int Sockets::connectSocket(int fd, const sockaddr* raw, socklen_t size) {
  const std::optional<Address> address = addressOf(raw, size);
  if (!address) return connect(fd, raw, size);
  if (!boot_.library.in_namespace && !isLoopback(*address)) return failWith(ENETUNREACH);

  const bool to_peer = address->host != site_.address &&
                       std::ranges::count(boot_.sites, address->host, &Site::address) > 0;
  if (!relay_ || !to_peer || optionOf(fd, SOL_SOCKET, SO_TYPE) != SOCK_STREAM) {
    return connect(fd, raw, size);
  }
  const std::uint16_t port = relay_->portFor(*address, purposeOf(*address));
  return port != 0 ? callWith(connect, fd, {site_.address, port}) : failWith(EMFILE);
}

Purpose Sockets::purposeOf(const Address& address) const {
  const Lock lock(mutex_);
  const bool named = segment_names_.contains(address.host + ":" + std::to_string(address.port));
  return named ? Purpose::kControl : Purpose::kData;
}

}  // namespace moonquake::live
