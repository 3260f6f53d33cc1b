#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "engine/util/address_range.h"

namespace moonquake {

/// A set of addresses in bounded space. Past `kMaxRanges` separate ranges, a new one is joined to
/// its nearer neighbour, so the set may hold more addresses than were added, and never fewer.
class RangeSet {
 public:
  static constexpr std::size_t kMaxRanges = 4096;

  /// Returns whether the set grew. An empty or overflowing range is ignored.
  bool add(const Range& range);
  void add(const std::vector<Range>& ranges);

  bool empty() const { return ends_.empty(); }
  bool overlaps(const Range& range) const;
  /// By rising address.
  std::vector<Range> ranges() const;

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  ///< By base. No two ranges touch.
};

}  // namespace moonquake
