#include "reports/text/formatting.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

bool isBare(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("%+,-./:=@_").find(c) != std::string_view::npos;
}

bool isControl(unsigned char c) { return c < ' ' || c == 0x7F; }

/// Whether the text would come back from JSON as it went in.
bool isUtf8(std::string_view text) {
  for (std::size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    size = characterSize(text);
    if (size == 0) return false;
  }
  return true;
}

/// $'...', which bash, zsh and POSIX.1-2024 read.
std::string escapedWord(std::string_view text) {
  std::string word = "$'";
  for (const unsigned char c : text) {
    const bool plain = !isControl(c) && c < 0x80 && c != '\'' && c != '\\';
    word += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return word + "'";
}

}  // namespace

std::string shellWord(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, isBare)) return std::string(text);
  if (std::ranges::any_of(text, isControl) || !isUtf8(text)) return escapedWord(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace moonquake::reports
