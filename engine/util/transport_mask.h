#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>

namespace moonquake {

inline constexpr std::size_t kTransportTypeCount = IOURING + 1;

/// A set of transport types.
using TransportMask = std::uint32_t;

constexpr bool isKnown(TransportType type) {
  return static_cast<std::size_t>(type) < kTransportTypeCount;
}

constexpr TransportMask maskOf(TransportType type) {
  return isKnown(type) ? TransportMask{1} << static_cast<unsigned>(type) : 0;
}

/// Those that reach only a peer on this host.
inline constexpr TransportMask kSameHostTransports = maskOf(SHM) | maskOf(NVLINK);

}  // namespace moonquake
