// The arithmetic and validation that stream faults and RDMA link faults share.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <stdexcept>

namespace moonquake {

/// The arithmetic overflows beyond about 18 GB.
inline Duration transmitTime(std::uint64_t bytes, std::uint64_t bytes_per_second) {
  return Duration(bytes * 1'000'000'000 / bytes_per_second);
}

/// Throws std::invalid_argument if a NetworkFault or LinkFault has a value out of range.
template <typename Fault>
void validateFault(const Fault& fault) {
  if (fault.delay < Duration(0) || fault.jitter < Duration(0)) {
    throw std::invalid_argument("a network fault's delay and jitter must not be negative");
  }
  if (const bool in_range = fault.chance >= 0 && fault.chance <= 1; !in_range) {
    throw std::invalid_argument("a network fault's chance must be from 0 to 1");
  }
  if (fault.effect == Fault::kThrottle && fault.bytes_per_second == 0) {
    throw std::invalid_argument("a throttle needs bytes_per_second");
  }
}

}  // namespace moonquake
