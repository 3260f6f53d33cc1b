// Request traces of an LLM service, in the format of Mooncake's FAST'25 release.
// docs/traces.md describes it.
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
struct TraceBlock {
  Duration at{};              ///< From the first request.
  std::uint32_t request = 0;  ///< Numbered in order of time.
  std::uint32_t number = 0;   ///< Of its id, among the ids in order of first use.
  std::uint16_t tokens = 0;
  bool cached = false;  ///< Its id has been used before.

  bool operator==(const TraceBlock&) const = default;
};

/// The blocks in order of time; at least one. An error names the broken lines.
Status parseTrace(std::string_view text, std::vector<TraceBlock>& blocks);

}  // namespace moonquake::harness
