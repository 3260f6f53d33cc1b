#include "engine/util/text/strings.h"

#include <fmt/core.h>

#include "engine/util/text/secrets.h"

namespace moonquake::text {
namespace {

constexpr std::size_t kMaxQuoteLength = 60;

bool isUtf8Continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::string quote(std::string_view text) {
  if (ScopedRedaction::active()) return "[redacted]";
  std::size_t shown = std::min(text.size(), kMaxQuoteLength);
  while (shown > 0 && shown < text.size() && isUtf8Continuation(text[shown])) --shown;

  std::string quoted = "\"";
  for (const char c : text.substr(0, shown)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F) {
      quoted += fmt::format("\\x{:02x}", byte);
    } else {
      if (c == '"') quoted += '\\';
      quoted += c;
    }
  }
  return quoted + (shown < text.size() ? "...\"" : "\"");
}

std::string listOf(std::span<const std::string_view> words) {
  std::string list;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) list += i + 1 < words.size() ? ", " : " or ";
    list += words[i];
  }
  return list;
}

}  // namespace moonquake::text
