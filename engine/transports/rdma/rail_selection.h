// Chooses which of a peer's rails gets the next slice: first by NIC affinity to the task's two
// buffers, and then by estimated completion time.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/platform/topology/topology.h"
#include "engine/transports/rdma/rail.h"

namespace moonquake::rdma {

/// For a task's local and remote buffers, how much farther each NIC is than the nearest one.
struct NicAffinity {
  const NicDetours& local;
  const NicDetours& remote;
};

/// Keeps only the rails whose two NICs have the smallest total detour. All the rails must be up. On
/// a tie, cross rails are dropped. Returns whether the remaining rails have any detour.
bool keepNearestRails(std::vector<Rail*>& rails, const NicAffinity& affinity);

/// Returns pairs of a local and a remote NIC that are each nearest to their buffer. Every such NIC
/// is in at least one pair.
std::vector<std::pair<std::size_t, std::size_t>> nearestNicPairs(const NicAffinity& affinity,
                                                                 std::size_t local_nics,
                                                                 std::size_t remote_nics);

/// Returns the total detour of a local and a remote NIC.
int detourOf(const NicAffinity& affinity, std::size_t local_nic, std::size_t remote_nic);

using RailList = std::span<const std::unique_ptr<Rail>>;

/// Returns the rail that would finish `bytes` soonest, by its measured rate. All the rails must be
/// up. Returns null if it is better to wait for a rail that is full. Rails with similar estimates
/// are used round-robin.
Rail* pickFastestRail(std::span<Rail* const> rails, std::uint64_t bytes, TimePoint now,
                      std::size_t& round_robin);

/// Returns whether another rail could finish its own work and the slow rail's in a small fraction
/// of the time that the slow rail needs.
bool anyRailOutpaces(RailList rails, const Rail& slow, TimePoint now);

}  // namespace moonquake::rdma
