// String helpers for text that people typed. None depends on the locale.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace moonquake::text {

/// Returns whether `c` is printable ASCII other than a space.
constexpr bool isGraphic(char c) { return c > ' ' && c <= '~'; }
constexpr bool isControl(char c) { return static_cast<unsigned char>(c) < ' ' || c == 0x7f; }

/// Removes white space from both ends.
std::string_view trim(std::string_view text);
std::string lowerCase(std::string_view text);
/// Makes any text safe for a message: double-quoted, escaped to one line, and truncated if long.
std::string quote(std::string_view text);
/// Joins the words as "a, b or c".
std::string listOf(std::span<const std::string_view> words);

}  // namespace moonquake::text
