#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// One word for a shell, whatever the text holds. It is UTF-8, and on one line.
std::string shellWord(std::string_view text);

/// "1 run", "2 runs".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace moonquake::reports
