#include "reports/triage/log_text.h"

#include <algorithm>
#include <charconv>

#include "reports/triage/regex.h"

namespace moonquake::reports {
namespace {

constexpr std::string_view kEscape = "\x1b";
constexpr std::string_view kReplacement = "\uFFFD";

bool isPlainByte(unsigned char byte) { return (byte >= ' ' && byte < 0x7F) || byte == '\t'; }

/// Returns the size of the terminal sequence that follows an escape character: a colour, a link or
/// a timestamp.
std::size_t escapeSequenceSize(std::string_view text) {
  constexpr std::size_t kMaxBytes = 512;
  text = text.substr(0, kMaxBytes);
  if (text.starts_with("(B")) return 2;
  if (text.starts_with('\\')) return 1;
  if (text.starts_with(']') || text.starts_with('_')) {
    const std::size_t end = text.find_first_of("\a\x1b");
    return end == std::string_view::npos ? 0 : end;
  }
  if (!text.starts_with('[')) return 0;
  std::size_t end = 1;
  while (end < text.size() && text[end] >= '0' && text[end] <= '?') ++end;
  return end < text.size() && text[end] >= 'A' && text[end] <= 'z' ? end + 1 : 0;
}

bool isInvisible(std::string_view character) {
  return character.size() == 1 || character < "\u00A0" || character == "\uFEFF" ||
         character == kReplacement;
}

}  // namespace

bool isPlain(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char byte) { return isPlainByte(byte); });
}

std::string cleanText(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (true) {
    std::size_t plain = 0;
    while (plain < bytes.size() && isPlainByte(bytes[plain])) ++plain;
    text += bytes.substr(0, plain);
    bytes.remove_prefix(plain);
    if (bytes.empty()) return text;

    const std::string_view character = bytes.substr(0, characterSize(bytes));
    bytes.remove_prefix(std::max<std::size_t>(character.size(), 1));
    // A browser turns the escape character of a pasted log into the replacement character.
    const bool pasted = character == kReplacement && bytes.size() > 1 && bytes[0] == '[' &&
                        bytes[1] >= '0' && bytes[1] <= '9';
    if (character == kEscape || pasted) {
      bytes.remove_prefix(escapeSequenceSize(bytes));
    } else if (character == "\n" || (character == "\r" && !bytes.starts_with('\n'))) {
      text += '\n';
    } else if (character == "\u00A0") {
      text += ' ';
    } else if (!isInvisible(character)) {
      text += character;
    }
  }
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

std::string_view takeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string shortLocation(std::string_view location) {
  location.remove_prefix(location.find_last_of("/\\") + 1);
  const std::size_t line = location.find(':');
  return std::string(
      line == std::string_view::npos ? location : location.substr(0, location.find(':', line + 1)));
}

std::string fileNameOf(std::string_view location) {
  const std::string name = shortLocation(location);
  return name.substr(0, name.find(':'));
}

std::string normalizeMessage(std::string_view message) {
  static const Regex kQuote(R"(\xe2\x80[\x98\x99]|[`"])");
  static const Regex kFolder(R"((?:[\w.~+-]*/)+)");
  static const Regex kNumber(R"(-?\b(?:0x[[:xdigit:]]+|[[:xdigit:]]{8,}(?:-[[:xdigit:]]{4,})*)\b)"
                             R"(|-?\d+(?:[.,:]\d+)*(?:e[+-]\d+)?(?: ?(?:[mun]?s|[KMGT]i?B|B)\b)?)");
  static const Regex kSpace(R"(\s+)");
  constexpr std::size_t kMaxBytes = 500;
  const std::string quoted = kQuote.replace(truncateUtf8(trimmed(message), kMaxBytes), "'");
  return kSpace.replace(kNumber.replace(kFolder.replace(quoted, ""), "N"), " ");
}

std::uint64_t parseNumber(std::string_view digits, int base) {
  std::uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

}  // namespace moonquake::reports
