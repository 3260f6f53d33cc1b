// A host's network interfaces, as ioctl describes them. Each host has lo and an eth0 that is one
// end of a /30, whose other end is the router.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// Addresses are in the host's byte order.
struct Interface {
  std::string_view name;
  int index = 0;
  unsigned flags = 0;
  std::uint16_t hardware_type = 0;
  std::array<std::uint8_t, 6> hardware_address{};
  int mtu = 0;
  std::uint32_t address = 0;
  std::uint8_t prefix_bits = 0;

  std::uint32_t netmask() const { return ~0U << (32 - prefix_bits); }
};

/// eth0 comes last.
std::array<Interface, 2> interfacesOf(HostAddress host);
constexpr std::uint32_t gatewayOf(HostAddress host) { return host - 1; }

/// Answers SIOCGIFCONF, SIOCGIFADDR and the like. Returns 0, or a negated errno.
long controlInterface(HostAddress host, unsigned request, void* argument);

}  // namespace moonquake::lockstep
