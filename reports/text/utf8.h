#pragma once

#include <cstddef>
#include <string_view>

namespace moonquake::reports {

/// The size of the character that begins `text`, or 0 if it is not UTF-8. `text` is not empty.
std::size_t characterSize(std::string_view text);

/// At most `size` bytes, cut between characters.
std::string_view clipped(std::string_view text, std::size_t size);

}  // namespace moonquake::reports
