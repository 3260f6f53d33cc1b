// Narrows a peer's rails to those whose NICs are nearest to a task's two buffers.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <utility>
#include <vector>

#include "engine/platform/topology/topology.h"

namespace moonquake::rdma {

/// For a task's local and remote buffers, how much farther each NIC is than the nearest one. A NIC
/// that is not listed has no detour.
struct NicAffinity {
  const NicDetours& local;
  const NicDetours& remote;
};

/// Returns the total detour of a local and a remote NIC.
int detourOf(const NicAffinity& affinity, std::size_t local_nic, std::size_t remote_nic);

/// Returns pairs of a local and a remote NIC that are each nearest to their buffer. Every such NIC
/// is in at least one pair.
std::vector<std::pair<std::size_t, std::size_t>> nearestNicPairs(const NicAffinity& affinity,
                                                                 std::size_t local_nics,
                                                                 std::size_t remote_nics);

/// Keeps only the rails whose two NICs have the smallest total detour. There must be at least one
/// rail, and all must be up. On a tie, cross rails are dropped. Returns whether the remaining rails
/// have any detour.
template <typename RailType>
bool keepNearestRails(std::vector<RailType*>& rails, const NicAffinity& affinity) {
  const auto rank = [&affinity](const RailType* rail) {
    return std::pair(detourOf(affinity, rail->localNic(), rail->connectedRemoteNic()),
                     rail->isCross());
  };
  std::pair best(INT_MAX, true);
  for (const RailType* rail : rails) best = std::min(best, rank(rail));
  std::erase_if(rails, [&](const RailType* rail) { return rank(rail) != best; });
  return best.first > 0;
}

}  // namespace moonquake::rdma
