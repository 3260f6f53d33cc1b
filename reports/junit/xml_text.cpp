#include "reports/junit/xml_text.h"

#include <array>
#include <bit>

namespace moonquake::reports {
namespace {

/// The length of the character that `bytes` starts with, or 0 if it is malformed or not allowed.
std::size_t allowedLength(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\t' || lead == '\n' || lead == '\r' ? 1 : 0;
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > bytes.size()) return 0;

  char32_t code = lead & (0x7F >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const bool allowed =
      code < 0xD800 || (code >= 0xE000 && code <= 0xFFFD) || (code >= 0x10000 && code <= 0x10FFFF);
  return allowed && code >= kLeastOfLength[length] ? length : 0;
}

}  // namespace

std::string xmlText(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = allowedLength(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else if (static_cast<unsigned char>(bytes[0]) < ' ') {
      text += {'\xE2', '\x90', static_cast<char>(0x80 + bytes[0])};  // From U+2400.
    } else {
      text += "\uFFFD";
    }
    bytes.remove_prefix(length > 0 ? length : 1);
  }
  return text;
}

}  // namespace moonquake::reports
