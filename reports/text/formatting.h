#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// Quotes any text as one shell word. The result is UTF-8, on one line.
std::string shellQuote(std::string_view text);

/// Returns text such as "1 run" or "2 runs".
std::string pluralize(std::uint64_t count, std::string_view noun);

}  // namespace moonquake::reports
