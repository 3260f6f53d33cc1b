// Validates and truncates UTF-8, and restricts it to what XML allows.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// Returns the size of the first character of `text`, or 0 if it is not UTF-8. `text` must not be
/// empty.
std::size_t characterSize(std::string_view text);

/// Returns at most `size` bytes, cut between characters.
std::string_view truncateUtf8(std::string_view text, std::size_t size);

/// Returns UTF-8 with only the characters that XML 1.0 allows, since XML cannot escape the others.
/// A control character becomes its picture (␛), and any other invalid byte becomes U+FFFD.
std::string toXmlText(std::string_view bytes);

}  // namespace moonquake::reports
