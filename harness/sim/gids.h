// A NIC's address can change. Each that it takes still says which NIC it is.
#pragma once

#include <moonquake/internal/soft_wire.h>

#include <cstddef>
#include <cstdint>

namespace moonquake::sim {

/// The GID of the same NIC on another IPv4 network. With no moves, it is the one `softGid` gave.
inline SoftGid movedGid(SoftGid gid, std::uint64_t moves) {
  constexpr std::size_t kNetworkByte = 12;
  gid[kNetworkByte] = 10 + moves % 100;
  return gid;
}

inline SoftGid firstGid(const SoftGid& gid) { return movedGid(gid, 0); }

}  // namespace moonquake::sim
