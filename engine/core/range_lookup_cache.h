#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "engine/util/address_range.h"

namespace moonquake {

/// Remembers, by page, where look-ups in a large map of ranges have ended. A walk down a tree of
/// 100,000 misses the processor's caches at most steps, and costs as much as sending 4 KiB. A hint
/// changes only how soon the answer comes. Guarded as the map is.
template <typename Map>
class RangeHints {
 public:
  /// As `firstOverlap`, but null for none.
  template <typename LengthOf>
  const typename Map::value_type* find(const Map& map, const Range& range, LengthOf length_of) {
    const auto search = [&] {
      const auto entry = firstOverlap(map, range, length_of);
      return entry == map.end() ? nullptr : &*entry;
    };
    if (map.size() < kFewestEntries) return search();
    hints_.resize(std::min(std::bit_ceil(map.size()), kMostHints));
    const auto*& hint = hints_[((range.base >> 12) * kGoldenRatio >> 40) & (hints_.size() - 1)];
    if (hint == nullptr || range.base - hint->first >= length_of(hint->second)) hint = search();
    return hint;
  }

  /// Before anything is erased from the map.
  void forget() { hints_.clear(); }

 private:
  static constexpr std::size_t kFewestEntries = 64;
  static constexpr std::size_t kMostHints = 16384;
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  std::vector<const typename Map::value_type*> hints_;
};

}  // namespace moonquake
