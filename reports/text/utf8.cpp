#include "reports/text/utf8.h"

#include <algorithm>

namespace moonquake::reports {
namespace {

bool isContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

std::size_t characterSize(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < size) return 0;
  if (!std::ranges::all_of(text.substr(1, size - 1), isContinuationByte)) return 0;
  const auto next = static_cast<unsigned char>(text[1]);
  const bool overlong = (lead == 0xE0 && next < 0xA0) || (lead == 0xF0 && next < 0x90);
  const bool invalid_code_point = (lead == 0xED && next > 0x9F) || (lead == 0xF4 && next > 0x8F);
  return overlong || invalid_code_point ? 0 : size;
}

std::string_view truncateUtf8(std::string_view text, std::size_t size) {
  if (text.size() <= size) return text;
  while (size > 0 && isContinuationByte(text[size])) --size;
  return text.substr(0, size);
}

namespace {

/// Returns the length of the first character of `bytes`, or 0 if it is malformed or XML does not
/// allow it.
std::size_t allowedLength(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\t' || lead == '\n' || lead == '\r' ? 1 : 0;
  return bytes.starts_with("\uFFFE") || bytes.starts_with("\uFFFF") ? 0 : characterSize(bytes);
}

}  // namespace

std::string toXmlText(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = allowedLength(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else if (static_cast<unsigned char>(bytes[0]) < ' ') {
      // The control pictures start at U+2400.
      text += {'\xE2', '\x90', static_cast<char>(0x80 + bytes[0])};
    } else {
      text += "\uFFFD";
    }
    bytes.remove_prefix(length > 0 ? length : 1);
  }
  return text;
}

}  // namespace moonquake::reports
