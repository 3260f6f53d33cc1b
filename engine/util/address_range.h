// Address ranges, lookup in a map of disjoint ranges, and a bounded set of addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace moonquake {

struct AddressRange {
  std::uint64_t base = 0;
  std::uint64_t length = 0;

  bool overflows() const { return length > std::numeric_limits<std::uint64_t>::max() - base; }
  std::uint64_t end() const { return base + length; }
  bool contains(const AddressRange& inner) const {
    return base <= inner.base && inner.end() <= end();
  }
  /// Returns text such as "4096 bytes at 0x7f0000001000".
  std::string describe() const;
  static auto fields(auto& m) { return std::tie(m.base, m.length); }
};

inline AddressRange rangeOf(const void* address, std::uint64_t length) {
  return {reinterpret_cast<std::uint64_t>(address), length};
}

/// Searches a map of disjoint ranges that is keyed by base address. Returns the first entry that
/// overlaps `range`, or `map.end()`. `length_of` gives the length of a mapped value.
template <typename Map, typename LengthOf>
auto firstOverlap(Map& map, const AddressRange& range, LengthOf length_of) {
  auto after = map.upper_bound(range.base);
  if (after != map.begin()) {
    const auto before = std::prev(after);
    if (range.base - before->first < length_of(before->second)) return before;
  }
  return after != map.end() && after->first < range.end() ? after : map.end();
}

/// A set of addresses with bounded memory use. Once it has `kMaxRanges` separate ranges, a new one
/// is merged with the nearest, so the set may hold more addresses than were added, but never fewer.
class ConservativeRangeSet {
 public:
  static constexpr std::size_t kMaxRanges = 4096;

  /// Returns whether the set grew. An empty or overflowing range is ignored.
  bool add(const AddressRange& range);
  void add(const std::vector<AddressRange>& ranges);

  bool empty() const { return ends_.empty(); }
  bool overlaps(const AddressRange& range) const;
  /// Returns the ranges, sorted by address.
  std::vector<AddressRange> ranges() const;

 private:
  /// The end of each range, by base. No two ranges touch.
  std::map<std::uint64_t, std::uint64_t> ends_;
};

}  // namespace moonquake
