// Parses the request traces of an LLM service, in the format of Mooncake's FAST'25 release.
// docs/reference/scenarios.md describes it.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

inline constexpr std::uint32_t kTokensInBlock = 512;

/// One block of one request's KV cache.
struct TracedKvBlock {
  Duration at{};              ///< It is counted from the first request.
  std::uint32_t request = 0;  ///< Requests are numbered in order of time.
  /// The index of the block's id, with ids numbered in order of first use.
  std::uint32_t id_index = 0;
  std::uint16_t tokens = 0;
  bool cached = false;  ///< Whether the block's id has been used before.

  bool operator==(const TracedKvBlock&) const = default;
};

/// Returns at least one block, in order of time. An error names the invalid lines.
Status parseTrace(std::string_view text, std::vector<TracedKvBlock>& blocks);

}  // namespace moonquake::harness
