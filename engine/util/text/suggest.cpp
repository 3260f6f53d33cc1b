#include "engine/util/text/suggest.h"

#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

namespace moonquake::text {
namespace {

constexpr std::size_t kLongestList = 32;
constexpr std::size_t kMostSlips = 4;

/// Insertions, deletions, substitutions and swaps of neighbours.
std::size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row[b.size()];
}

/// How far `typed` is from `valid`, or nothing if it can hardly have been meant for it. A part of
/// a word ("timeout" for "transfer_timeout") counts, but as further than any slip of the finger.
std::optional<std::size_t> nearness(std::string_view typed, std::string_view valid) {
  const auto [shorter, longer] = std::minmax(
      typed, valid, [](std::string_view a, std::string_view b) { return a.size() < b.size(); });
  const std::size_t slips = std::min((longer.size() + 1) / 3, kMostSlips);
  const std::size_t extra = longer.size() - shorter.size();
  if (extra <= slips) {
    if (const std::size_t distance = editDistance(typed, valid); distance <= slips) return distance;
  }
  // A suggestion that is made for a part of a word would give away that part.
  if (Redaction::active()) return std::nullopt;
  if (shorter.size() >= 3 && longer.find(shorter) != std::string_view::npos) return 100 + extra;
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> nearestWord(std::string_view word,
                                            std::span<const std::string_view> valid) {
  const std::string typed = lowerCase(word);
  std::optional<std::string_view> nearest;
  std::size_t least = SIZE_MAX;
  for (const std::string_view candidate : valid) {
    const auto distance = nearness(typed, lowerCase(candidate));
    if (distance && *distance < least) {
      least = *distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string unknownWord(std::string_view kind, std::string_view word,
                        std::span<const std::string_view> valid) {
  const std::string message = fmt::format("unknown {} {}", kind, quote(word));
  if (const auto nearest = nearestWord(word, valid)) {
    return fmt::format("{}; did you mean \"{}\"?", message, *nearest);
  }
  if (valid.empty()) return message + "; there are none";
  if (valid.size() <= kLongestList) return fmt::format("{}; use {}", message, listOf(valid));
  return fmt::format("{}; use {}, or one of {} more", message, listOf(valid.first(kLongestList)),
                     valid.size() - kLongestList);
}

}  // namespace moonquake::text
