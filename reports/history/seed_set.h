#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// A set of seeds, stored as ranges, so that a whole campaign needs only one range in whatever
/// order its shards arrived.
class SeedSet {
 public:
  /// Parses the output of `text`.
  static std::optional<SeedSet> parse(std::string_view text);

  /// Returns whether the seed is new.
  bool insert(std::uint64_t seed);
  bool overlaps(const SeedSet& other) const;
  std::string text() const;

 private:
  /// Maps each range's first seed to its last. No two ranges are adjacent.
  std::map<std::uint64_t, std::uint64_t> ranges_;
};

}  // namespace moonquake::reports
