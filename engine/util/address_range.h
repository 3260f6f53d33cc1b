// Look-up of address ranges that do not overlap, kept in a map by their start.
#pragma once

#include <cstdint>
#include <iterator>
#include <limits>
#include <string>
#include <tuple>

namespace moonquake {

struct Range {
  std::uint64_t base = 0;
  std::uint64_t length = 0;

  bool overflows() const { return length > std::numeric_limits<std::uint64_t>::max() - base; }
  std::uint64_t end() const { return base + length; }
  bool contains(const Range& inner) const { return base <= inner.base && inner.end() <= end(); }
  /// Such as "4096 bytes at 0x7f0000001000".
  std::string describe() const;
  static auto fields(auto& m) { return std::tie(m.base, m.length); }
};

inline Range rangeOf(const void* address, std::uint64_t length) {
  return {reinterpret_cast<std::uint64_t>(address), length};
}

/// The first entry that shares a byte with `range`, or `map.end()`. `length_of` takes a mapped
/// value.
template <typename Map, typename LengthOf>
auto firstOverlap(Map& map, const Range& range, LengthOf length_of) {
  auto after = map.upper_bound(range.base);
  if (after != map.begin()) {
    const auto before = std::prev(after);
    if (range.base - before->first < length_of(before->second)) return before;
  }
  return after != map.end() && after->first < range.end() ? after : map.end();
}

}  // namespace moonquake
