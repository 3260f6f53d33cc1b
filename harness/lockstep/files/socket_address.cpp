#include "harness/lockstep/files/socket_address.h"

#include <linux/netlink.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "harness/lockstep/scheduler/raw_syscall.h"

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kV4Offset = 12;
constexpr socklen_t kNameOffset = offsetof(sockaddr_un, sun_path);

union AnySocketAddress {
  sockaddr_storage storage;
  sockaddr_in v4;
  sockaddr_in6 v6;
  sockaddr_un local;
  sockaddr_nl netlink;
};

}  // namespace

IpAddress IpAddress::v4(std::uint32_t address) {
  IpAddress ip;
  ip.bytes[10] = ip.bytes[11] = 0xff;
  for (int i = 0; i < 4; ++i) ip.bytes[kV4Offset + i] = address >> (24 - 8 * i);
  return ip;
}

bool IpAddress::isV4() const {
  return std::equal(bytes.begin(), bytes.begin() + kV4Offset, v4(0).bytes.begin());
}

std::uint32_t IpAddress::toV4() const {
  std::uint32_t address = 0;
  for (int i = 0; i < 4; ++i) address = address << 8 | bytes[kV4Offset + i];
  return address;
}

bool IpAddress::isLoopback() const {
  IpAddress v6_loopback;
  v6_loopback.bytes.back() = 1;
  return isV4() ? bytes[kV4Offset] == IN_LOOPBACKNET : *this == v6_loopback;
}

long SocketAddress::parse(int domain, const void* address, socklen_t size) {
  AnySocketAddress given{};
  if (size < sizeof(sa_family_t) || size > sizeof given) return -EINVAL;
  if (!lockstepCopy(&given, address, size)) return -EFAULT;
  *this = {};
  if (domain == AF_UNIX) {
    if (given.local.sun_family != AF_UNIX || size > sizeof given.local) return -EINVAL;
    std::string_view text(given.local.sun_path, size - kNameOffset);
    if (!text.starts_with('\0')) text = text.substr(0, text.find('\0'));
    name_size = text.copy(name_bytes.data(), text.size());
    return 0;
  }
  if (given.storage.ss_family != domain) return -EAFNOSUPPORT;
  if (size < (domain == AF_INET ? sizeof given.v4 : offsetof(sockaddr_in6, sin6_scope_id)))
    return -EINVAL;
  port = ntohs(given.v4.sin_port);
  if (domain == AF_INET) {
    ip = IpAddress::v4(ntohl(given.v4.sin_addr.s_addr));
  } else {
    std::ranges::copy(given.v6.sin6_addr.s6_addr, ip.bytes.begin());
  }
  return 0;
}

void SocketAddress::write(int domain, void* address, socklen_t* size) const {
  if (address == nullptr) return;
  AnySocketAddress out{};
  socklen_t length = 0;
  if (domain == AF_UNIX) {
    name().copy(out.local.sun_path, name_size);
    length = kNameOffset + name_size + (name_bytes[0] != '\0' ? 1 : 0);
  } else if (domain == AF_NETLINK) {
    out.netlink.nl_pid = port;
    length = sizeof out.netlink;
  } else if (domain == AF_INET) {
    out.v4.sin_port = htons(port);
    lockstepCopy(&out.v4.sin_addr, &ip.bytes[kV4Offset], sizeof out.v4.sin_addr);
    length = sizeof out.v4;
  } else {
    out.v6.sin6_port = htons(port);
    std::ranges::copy(ip.bytes, out.v6.sin6_addr.s6_addr);
    length = sizeof out.v6;
  }
  out.storage.ss_family = domain;
  lockstepCopy(address, &out, std::min(length, *size));
  *size = length;
}

}  // namespace moonquake::lockstep
