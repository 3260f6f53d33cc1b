#include "reports/text/xml_text.h"

#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

/// The length of the character that `bytes` starts with, or 0 if it is malformed or not allowed.
std::size_t allowedLength(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\t' || lead == '\n' || lead == '\r' ? 1 : 0;
  return bytes.starts_with("\uFFFE") || bytes.starts_with("\uFFFF") ? 0 : characterSize(bytes);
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
