// Which of a peer's rails lie nearest to a task's two buffers.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "engine/platform/topology/topology.h"
#include "engine/transports/rdma/rail.h"

namespace moonquake::rdma {

struct Ends {
  const Detours& local;
  const Detours& remote;
};

/// Keeps the rails, which are all up, that have the least detour at the two ends together. Among
/// equals, a crossing gives way. Returns whether those kept have any detour.
bool keepNearest(std::vector<Rail*>& rails, const Ends& ends);

/// Pairs of a local and a remote NIC, each nearest to its buffer, in which all such NICs take part.
std::vector<std::pair<std::size_t, std::size_t>> nearestPairs(const Ends& ends,
                                                              std::size_t local_nics,
                                                              std::size_t remote_nics);

/// Of the pair of NICs at the two ends.
int detourOf(const Ends& ends, std::size_t local_nic, std::size_t remote_nic);

}  // namespace moonquake::rdma
