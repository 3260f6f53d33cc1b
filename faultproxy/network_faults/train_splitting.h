#pragma once

#include <moonquake/internal/soft_wire.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "faultproxy/network_faults/fault_rule_table.h"

namespace moonquake {

/// Returns how many of the train's leading packets make up one burst through a throttle.
inline std::uint32_t burstOf(const SoftPacket& train, std::uint64_t burst_bytes) {
  if (train.wireBytes() <= burst_bytes) return train.count;
  return std::clamp<std::uint64_t>(burst_bytes / (train.wireBytes() / train.count), 1, train.count);
}

/// Removes and returns the train's first `count` packets. If those are all, its `count` becomes 0.
inline SoftPacket takeFront(SoftPacket& train, std::uint32_t count) {
  SoftPacket rest;
  rest.count = 0;
  if (count < train.count) rest = train.split(count);
  return std::exchange(train, std::move(rest));
}

/// Splits a train around each packet that it has lost, and calls `handle(part, lost)` for the parts
/// in order. `first` is the index of the train's first packet in the train that was evaluated.
template <typename Handle>
void splitAtLosses(SoftPacket train, const PacketOutcome& outcome, std::uint32_t first,
                   const Handle& handle) {
  const auto handle_front = [&](std::uint32_t count, bool lost) {
    first += count;
    handle(takeFront(train, count), lost);
  };
  for (const std::uint32_t index : outcome.lost_packets) {
    if (index >= first + train.count) break;
    if (index > first) handle_front(index - first, outcome.lost);
    if (index == first) handle_front(1, true);
  }
  if (train.count > 0) handle(train, outcome.lost);
}

}  // namespace moonquake
