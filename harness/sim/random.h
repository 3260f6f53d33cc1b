// Seeded random numbers that are the same under every compiler and standard library.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <string_view>

#include "faultproxy/network/split_mix.h"

namespace moonquake::sim {

/// A SplitMix64 stream. Give each consumer its own named stream, so that adding or removing one
/// consumer does not change what the others draw.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed), state_(seed) {}
  Random(std::uint64_t seed, std::string_view name);

  /// The new stream depends on this stream's seed and on `name`, but not on what has been drawn so
  /// far.
  Random fork(std::string_view name) const { return {seed_, name}; }

  std::uint64_t next() { return splitMix(state_); }

  /// Returns a number from 0 to `bound` - 1, or 0 if `bound` is 0. Each of these methods draws
  /// exactly once.
  std::uint64_t below(std::uint64_t bound) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }

  /// Both ends are included. `low` must not exceed `high`.
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    const std::uint64_t count = high - low + 1;
    return count == 0 ? next() : low + below(count);
  }
  Duration between(Duration low, Duration high) {
    return low + Duration(between(0, static_cast<std::uint64_t>((high - low).count())));
  }

  /// It is never true for 0, and always true for 1.
  bool chance(double probability) {
    return static_cast<double>(next() >> 11) < probability * 0x1p53;
  }

 private:
  std::uint64_t seed_;
  std::uint64_t state_;
};

}  // namespace moonquake::sim
