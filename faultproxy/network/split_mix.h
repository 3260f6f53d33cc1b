#pragma once

#include <cstdint>

namespace moonquake {

/// SplitMix64. The standard's distributions differ between libraries, and a seed must not.
constexpr std::uint64_t splitMix(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace moonquake
