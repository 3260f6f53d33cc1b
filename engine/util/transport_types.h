#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace moonquake {

inline constexpr std::array kTransportTypes = {RDMA, TCP, SHM, NVLINK, IOURING};
inline constexpr std::size_t kTransportTypeCount = kTransportTypes.size();

inline constexpr auto kTransportNames =
    std::to_array<std::string_view>({"rdma", "tcp", "shm", "nvlink", "io_uring"});
static_assert(kTransportNames.size() == kTransportTypeCount);

/// A set of transport types, with one bit for each.
using TransportMask = std::uint32_t;

constexpr bool isKnown(TransportType type) {
  return static_cast<std::size_t>(type) < kTransportTypeCount;
}

constexpr TransportMask maskOf(TransportType type) {
  return isKnown(type) ? TransportMask{1} << static_cast<unsigned>(type) : 0;
}

/// The transports that can reach only a peer on this host.
inline constexpr TransportMask kSameHostTransports = maskOf(SHM) | maskOf(NVLINK);

}  // namespace moonquake
