#include "engine/util/address_range.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

namespace moonquake {

std::string AddressRange::describe() const {
  return fmt::format("{} bytes at {:#x}", length, base);
}

bool ConservativeRangeSet::add(const AddressRange& range) {
  if (range.length == 0 || range.overflows()) return false;
  std::uint64_t base = range.base;
  std::uint64_t end = range.end();
  auto first = ends_.upper_bound(base);
  if (first != ends_.begin() && std::prev(first)->second >= base) {
    if ((--first)->second >= end) return false;
  }
  auto last = ends_.upper_bound(end);
  if (first == last && ends_.size() == kMaxRanges) {
    const std::uint64_t gap_below =
        first == ends_.begin() ? UINT64_MAX : base - std::prev(first)->second;
    const std::uint64_t gap_above = last == ends_.end() ? UINT64_MAX : last->first - end;
    if (gap_below <= gap_above) {
      --first;
    } else {
      ++last;
    }
  }
  if (first != last) {
    base = std::min(base, first->first);
    end = std::max(end, std::prev(last)->second);
  }
  ends_.emplace_hint(ends_.erase(first, last), base, end);
  return true;
}

void ConservativeRangeSet::add(const std::vector<AddressRange>& ranges) {
  for (const AddressRange& range : ranges) add(range);
}

bool ConservativeRangeSet::overlaps(const AddressRange& range) const {
  const auto after = ends_.lower_bound(range.end());
  return range.length > 0 && after != ends_.begin() && std::prev(after)->second > range.base;
}

std::vector<AddressRange> ConservativeRangeSet::ranges() const {
  std::vector<AddressRange> all;
  all.reserve(ends_.size());
  for (const auto& [base, end] : ends_) all.push_back({base, end - base});
  return all;
}

}  // namespace moonquake
