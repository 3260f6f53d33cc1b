#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// Seeds as ranges, so that a whole campaign takes one however its shards arrived.
class SeedSet {
 public:
  /// Reads what `text` wrote.
  static std::optional<SeedSet> parse(std::string_view text);

  /// Returns whether the seed is new.
  bool insert(std::uint64_t seed);
  bool overlaps(const SeedSet& other) const;
  std::string text() const;

 private:
  std::map<std::uint64_t, std::uint64_t> ranges_;  ///< From first to last. No two touch.
};

}  // namespace moonquake::reports
