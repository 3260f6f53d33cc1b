// Builds the command line that repeats a run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::campaign {

/// Applies a TokenRedactor to the options of the form KEY=VALUE.
void redactTokens(std::vector<std::string>& options);

/// `program` is the binary's path as it was invoked, which distinguishes a sanitizer build from the
/// others. `file` is empty for a subcommand that takes none.
std::string replayCommand(std::string_view program, std::string_view subcommand,
                          std::string_view file, std::uint64_t seed,
                          std::span<const std::string> options);

}  // namespace moonquake::campaign
