// Small operations on text that people typed. None depends on the locale.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace moonquake::text {

/// ASCII that shows, so no space.
constexpr bool isGraphic(char c) { return c > ' ' && c <= '~'; }
constexpr bool isControl(char c) { return static_cast<unsigned char>(c) < ' ' || c == 0x7f; }

/// Without white space at either end.
std::string_view trim(std::string_view text);
std::string lowerCase(std::string_view text);
/// In double quotes, on one line and cut if long: fit for a message, whatever the text holds.
std::string quote(std::string_view text);
/// "a, b or c".
std::string listOf(std::span<const std::string_view> words);

}  // namespace moonquake::text
