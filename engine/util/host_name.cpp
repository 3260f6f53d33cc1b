#include "engine/util/host_name.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

std::optional<in6_addr> ipv6Of(const std::string& host) {
  in6_addr address{};
  if (inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &address) != 1) return {};
  return address;
}

std::optional<std::uint32_t> ipv4Of(const std::string& host) {
  if (in_addr address{}; inet_aton(host.c_str(), &address) != 0) return ntohl(address.s_addr);
  const std::optional<in6_addr> mapped = ipv6Of(host);
  if (!mapped || !IN6_IS_ADDR_V4MAPPED(&*mapped)) return {};
  return ntohl(mapped->s6_addr32[3]);
}

}  // namespace

bool isLoopback(const std::string& host) {
  if (const auto address = ipv4Of(host)) return *address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  if (const auto address = ipv6Of(host)) return IN6_IS_ADDR_LOOPBACK(&*address);
  return text::lowerCase(host) == "localhost";
}

bool isWildcard(const std::string& host) {
  if (const auto address = ipv4Of(host)) return *address == INADDR_ANY;
  if (const auto address = ipv6Of(host)) return IN6_IS_ADDR_UNSPECIFIED(&*address);
  return host.empty() || host == "*";
}

std::optional<std::string> canonicalAddress(const std::string& host) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (const auto address = ipv4Of(host)) {
    const in_addr packed{htonl(*address)};
    return inet_ntop(AF_INET, &packed, text.data(), text.size());
  }
  if (const auto address = ipv6Of(host)) {
    return inet_ntop(AF_INET6, &*address, text.data(), text.size());
  }
  return std::nullopt;
}

bool isPlainHost(std::string_view host) {
  constexpr std::size_t kMaxHostLength = 253;
  return host.size() <= kMaxHostLength && std::ranges::all_of(host, text::isGraphic);
}

}  // namespace moonquake
