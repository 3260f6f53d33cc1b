#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace moonquake::reports {

/// One part of a campaign.
struct Shard {
  std::uint64_t index = 1;  ///< From 1 to `count`.
  std::uint64_t count = 1;
};

/// From "I/N".
inline std::optional<Shard> parseShard(std::string_view text) {
  const auto whole = [](std::string_view digits, std::uint64_t& number) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc() && end == digits.end();
  };
  const std::size_t slash = text.find('/');
  Shard shard;
  const bool valid = slash != std::string_view::npos && whole(text.substr(0, slash), shard.index) &&
                     whole(text.substr(slash + 1), shard.count) && shard.index >= 1 &&
                     shard.index <= shard.count;
  return valid ? std::optional(shard) : std::nullopt;
}

}  // namespace moonquake::reports
