// Seeded random numbers that are the same under every compiler and standard library, which the
// std:: distributions are not. Stored seeds replay by these sequences, so they must never change.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string_view>

namespace moonquake {

/// A SplitMix64 stream. Each method draws exactly once. Make each draw in a statement of its own,
/// since the order in which a call's arguments are evaluated differs between compilers.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed), state_(seed) {}

  std::uint64_t seed() const { return seed_; }

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  /// Returns a number from 0 to `bound` - 1, or 0 if `bound` is 0.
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
  bool percent(std::uint64_t probability) { return below(100) < probability; }

  /// `values` must not be empty. Repeat a value to make it more likely.
  template <typename Range>
  auto pick(const Range& values) {
    return *(std::begin(values) + below(std::size(values)));
  }
  template <typename T>
  T oneOf(std::initializer_list<T> values) {
    return pick(values);
  }
  std::string_view pickWord(std::initializer_list<std::string_view> words) { return pick(words); }

 private:
  std::uint64_t seed_;
  std::uint64_t state_;
};

}  // namespace moonquake
