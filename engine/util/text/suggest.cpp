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

constexpr std::size_t kMaxListedWords = 32;
constexpr std::size_t kMaxTypos = 4;

/// Counts insertions, deletions, substitutions and swaps of adjacent characters.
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

/// Returns how far `typed` is from `valid`, or nullopt if they are too different. A substring
/// ("timeout" for "transfer_timeout") also matches, but ranks behind any typo.
std::optional<std::size_t> matchDistance(std::string_view typed, std::string_view valid) {
  const auto [shorter, longer] = std::minmax(
      typed, valid, [](std::string_view a, std::string_view b) { return a.size() < b.size(); });
  const std::size_t max_typos = std::min((longer.size() + 1) / 3, kMaxTypos);
  const std::size_t extra = longer.size() - shorter.size();
  if (extra <= max_typos) {
    if (const std::size_t distance = editDistance(typed, valid); distance <= max_typos)
      return distance;
  }
  // A suggestion based on a substring would reveal that substring.
  if (ScopedRedaction::active()) return std::nullopt;
  if (shorter.size() >= 3 && longer.find(shorter) != std::string_view::npos) return 100 + extra;
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> nearestWord(std::string_view word,
                                            std::span<const std::string_view> valid) {
  const std::string typed = lowerCase(word);
  std::optional<std::string_view> nearest;
  std::size_t best_distance = SIZE_MAX;
  for (const std::string_view candidate : valid) {
    const auto distance = matchDistance(typed, lowerCase(candidate));
    if (distance && *distance < best_distance) {
      best_distance = *distance;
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
  if (valid.size() <= kMaxListedWords) return fmt::format("{}; use {}", message, listOf(valid));
  return fmt::format("{}; use {}, or one of {} more", message, listOf(valid.first(kMaxListedWords)),
                     valid.size() - kMaxListedWords);
}

}  // namespace moonquake::text
