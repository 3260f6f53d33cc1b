#include "reports/history/seed_set.h"

#include <algorithm>
#include <charconv>

namespace moonquake::reports {
namespace {

/// Removes a number, and the separator after it, from the front of `text`.
bool takeNumber(std::string_view& text, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  if (!text.empty()) text.remove_prefix(1);
  return error == std::errc();
}

}  // namespace

std::optional<SeedSet> SeedSet::parse(std::string_view text) {
  SeedSet seeds;
  for (std::uint64_t first = 0, last = 0; !text.empty();) {
    if (!takeNumber(text, first) || !takeNumber(text, last)) return std::nullopt;
    seeds.ranges_.emplace_hint(seeds.ranges_.end(), first, last);
  }
  return seeds;
}

bool SeedSet::insert(std::uint64_t seed) {
  const auto after = ranges_.upper_bound(seed);
  auto range = after == ranges_.begin() ? ranges_.end() : std::prev(after);
  if (range != ranges_.end() && seed <= range->second) return false;
  if (range == ranges_.end() || range->second + 1 != seed) {
    range = ranges_.emplace_hint(after, seed, seed);
  }
  range->second = seed;
  if (after != ranges_.end() && after->first == seed + 1) {
    range->second = after->second;
    ranges_.erase(after);
  }
  return true;
}

std::string SeedSet::text() const {
  std::string text;
  for (const auto& [first, last] : ranges_) {
    text += (text.empty() ? "" : " ") + std::to_string(first) + "-" + std::to_string(last);
  }
  return text;
}

bool SeedSet::overlaps(const SeedSet& other) const {
  return std::ranges::any_of(other.ranges_, [this](const auto& range) {
    const auto after = ranges_.upper_bound(range.second);
    return after != ranges_.begin() && std::prev(after)->second >= range.first;
  });
}

}  // namespace moonquake::reports
