#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "engine/util/address_range.h"

namespace moonquake {

/// A direct-mapped cache, keyed by page, of lookups in a large map of ranges. Walking a tree of
/// 100,000 entries misses the CPU's caches at most steps, and costs as much as sending 4 KiB. The
/// cache never changes a result. Guard it with the map's lock.
template <typename Map>
class RangeLookupCache {
 public:
  /// Works like `firstOverlap`, but returns null if nothing overlaps.
  template <typename LengthOf>
  const typename Map::value_type* find(const Map& map, const AddressRange& range,
                                       LengthOf length_of) {
    const auto search = [&] {
      const auto entry = firstOverlap(map, range, length_of);
      return entry == map.end() ? nullptr : &*entry;
    };
    if (map.size() < kMinMapSize) return search();
    slots_.resize(std::min(std::bit_ceil(map.size()), kMaxSlots));
    const auto*& cached = slots_[((range.base >> 12) * kGoldenRatio >> 40) & (slots_.size() - 1)];
    if (cached == nullptr || range.base - cached->first >= length_of(cached->second))
      cached = search();
    return cached;
  }

  /// Call this before erasing anything from the map.
  void clear() { slots_.clear(); }

 private:
  static constexpr std::size_t kMinMapSize = 64;
  static constexpr std::size_t kMaxSlots = 16384;
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  std::vector<const typename Map::value_type*> slots_;
};

}  // namespace moonquake
