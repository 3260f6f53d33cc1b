// Builds the command line that repeats a run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::cli {

/// Replaces each `auth_token` value in `options` with a placeholder. Equal tokens get equal
/// placeholders, which is all that a run depends on.
void redactTokens(std::vector<std::string>& options);

/// `program` is the binary's path as it was invoked, which distinguishes a sanitizer build from the
/// others.
std::string replayCommand(std::string_view program, std::string_view file, std::uint64_t seed,
                          std::span<const std::string> options);

}  // namespace moonquake::cli
