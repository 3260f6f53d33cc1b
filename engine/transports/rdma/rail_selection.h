// Which of a peer's rails gets the next slice.
#pragma once

#include <memory>
#include <span>

#include "engine/transports/rdma/rail.h"

namespace moonquake::rdma {

using RailList = std::span<const std::unique_ptr<Rail>>;

/// Of rails that are all up, the one that would finish so many bytes soonest, by its measured pace.
/// Null if it is better to wait for one that is full. Those that are much alike take turns.
Rail* quickestRail(std::span<Rail* const> rails, std::uint64_t bytes, TimePoint now,
                   std::size_t& turn);

/// Whether another would finish the slow rail's work, after its own, in a small part of the time.
bool isOutpaced(RailList rails, const Rail& slow, TimePoint now);

}  // namespace moonquake::rdma
