// The draws and the arithmetic that faults on streams and on RDMA links have in common.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <random>
#include <stdexcept>

namespace moonquake {

/// It uses no distribution, since only the generator's output is fixed by the standard.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  Duration upTo(Duration most) {
    return Duration(random_() % (static_cast<std::uint64_t>(most.count()) + 1));
  }
  bool hits(double chance) { return static_cast<double>(random_() >> 11) < chance * 0x1p53; }

 private:
  std::mt19937_64 random_;
};

/// For amounts up to some gigabytes.
inline Duration timeFor(std::uint64_t bytes, std::uint64_t bytes_per_second) {
  return Duration(bytes * 1'000'000'000 / bytes_per_second);
}

/// Throws std::invalid_argument for a NetworkFault or LinkFault that makes no sense.
template <typename Fault>
void checkAmounts(const Fault& fault) {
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
