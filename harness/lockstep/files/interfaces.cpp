#include "harness/lockstep/files/interfaces.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>

namespace moonquake::lockstep {
namespace {

void setAddress(ifreq& request, std::uint32_t address) {
  const sockaddr_in value{.sin_family = AF_INET, .sin_addr = {htonl(address)}};
  lockstepCopy(&request.ifr_addr, &value, sizeof value);
}

void setName(ifreq& request, std::string_view name) {
  request.ifr_name[name.copy(request.ifr_name, IFNAMSIZ - 1)] = '\0';
}

long listAddresses(HostAddress host, ifconf& list) {
  int size = 0;
  for (const Interface& interface : interfacesOf(host)) {
    ifreq entry{};
    setName(entry, interface.name);
    setAddress(entry, interface.address);
    if (list.ifc_buf != nullptr) {
      if (list.ifc_len - size < int{sizeof entry}) break;
      if (!lockstepCopy(list.ifc_buf + size, &entry, sizeof entry)) return -EFAULT;
    }
    size += sizeof entry;
  }
  list.ifc_len = size;
  return 0;
}

// UCX ranks its transports by this speed, which is that of a veth.
long describeLink(const Interface& interface, void* data) {
  ethtool_cmd settings{};
  if (!lockstepCopy(&settings.cmd, data, sizeof settings.cmd)) return -EFAULT;
  if (settings.cmd != ETHTOOL_GSET || interface.hardware_type != ARPHRD_ETHER) return -EOPNOTSUPP;
  settings.speed = SPEED_10000;
  settings.duplex = DUPLEX_FULL;
  return lockstepCopy(data, &settings, sizeof settings) ? 0 : -EFAULT;
}

long describeInterface(const Interface& interface, unsigned command, ifreq& request) {
  switch (command) {
    case SIOCGIFNAME:
      setName(request, interface.name);
      return 0;
    case SIOCGIFINDEX:
      request.ifr_ifindex = interface.index;
      return 0;
    case SIOCGIFFLAGS:
      request.ifr_flags = static_cast<short>(interface.flags);
      return 0;
    case SIOCGIFMTU:
      request.ifr_mtu = interface.mtu;
      return 0;
    case SIOCGIFTXQLEN:
      request.ifr_qlen = 1000;
      return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
      setAddress(request, interface.address);
      return 0;
    case SIOCGIFNETMASK:
      setAddress(request, interface.netmask());
      return 0;
    case SIOCGIFBRDADDR:
      setAddress(request, INADDR_ANY);
      return 0;
    case SIOCGIFHWADDR:
      request.ifr_hwaddr = {interface.hardware_type, {}};
      std::ranges::copy(interface.hardware_address, request.ifr_hwaddr.sa_data);
      return 0;
    case SIOCETHTOOL:
      return describeLink(interface, request.ifr_data);
    default:
      return -EOPNOTSUPP;
  }
}

}  // namespace

std::array<Interface, 2> interfacesOf(HostAddress host) {
  const auto byte = [host](int shift) { return static_cast<std::uint8_t>(host >> shift); };
  return {Interface{.name = "lo",
                    .index = 1,
                    .flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK,
                    .hardware_type = ARPHRD_LOOPBACK,
                    .mtu = 65536,
                    .address = INADDR_LOOPBACK,
                    .prefix_bits = 8},
          Interface{.name = "eth0",
                    .index = 2,
                    .flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
                    .hardware_type = ARPHRD_ETHER,
                    .hardware_address = {2, 0, byte(24), byte(16), byte(8), byte(0)},
                    .mtu = 1500,
                    .address = host,
                    .prefix_bits = 30}};
}

long controlInterface(HostAddress host, unsigned request, void* argument) {
  if (request < SIOCGIFNAME || request > SIOCDEVPRIVATE) return -ENOTTY;
  if (request == SIOCGIFCONF) return listAddresses(host, *static_cast<ifconf*>(argument));
  ifreq given{};
  if (!lockstepCopy(&given, argument, sizeof given)) return -EFAULT;
  given.ifr_name[IFNAMSIZ - 1] = '\0';
  for (const Interface& interface : interfacesOf(host)) {
    if (request == SIOCGIFNAME ? interface.index != given.ifr_ifindex
                               : interface.name != given.ifr_name) {
      continue;
    }
    if (const long error = describeInterface(interface, request, given)) return error;
    return lockstepCopy(argument, &given, sizeof given) ? 0 : -EFAULT;
  }
  return -ENODEV;
}

}  // namespace moonquake::lockstep
