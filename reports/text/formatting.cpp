#include "reports/text/formatting.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

bool needsNoQuoting(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("%+,-./:=@_").find(c) != std::string_view::npos;
}

bool isControl(unsigned char c) { return c < ' ' || c == 0x7F; }

/// Text that is not UTF-8 would not survive a round trip through JSON.
bool isUtf8(std::string_view text) {
  for (std::size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    size = characterSize(text);
    if (size == 0) return false;
  }
  return true;
}

/// Quotes as $'...', which bash, zsh and POSIX.1-2024 shells understand.
std::string ansiCQuote(std::string_view text) {
  std::string word = "$'";
  for (const unsigned char c : text) {
    const bool plain = !isControl(c) && c < 0x80 && c != '\'' && c != '\\';
    word += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return word + "'";
}

}  // namespace

std::string shellQuote(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, needsNoQuoting)) return std::string(text);
  if (std::ranges::any_of(text, isControl) || !isUtf8(text)) return ansiCQuote(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

std::string pluralize(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace moonquake::reports
