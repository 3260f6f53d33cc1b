// The command line that repeats a run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::cli {

/// Replaces each `auth_token` that `options` set. Those that were equal stay equal, which is all
/// that a run depends on.
void hideTokens(std::vector<std::string>& options);

/// `program` is the binary as it was called, which tells a sanitizer's build from the others.
std::string replayLine(std::string_view program, std::string_view file, std::uint64_t seed,
                       std::span<const std::string> options);

}  // namespace moonquake::cli
