#include "harness/scenario/encoding.h"

#include <iconv.h>

namespace moonquake::harness {
namespace {

std::optional<std::string> fromUtf16(std::string bytes) {
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) return std::nullopt;
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

std::string withPlainSpaces(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  std::string plain;
  for (std::size_t at = 0; (at = text.find(kNoBreakSpace)) != std::string_view::npos;) {
    plain.append(text.substr(0, at)).push_back(' ');
    text.remove_prefix(at + kNoBreakSpace.size());
  }
  return plain.append(text);
}

}  // namespace

std::optional<std::string> decodeText(std::string_view bytes, Errors& errors) {
  const bool wide = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::optional<std::string> raw = wide ? fromUtf16(std::string(bytes)) : std::string(bytes);
  if (!raw || raw->find('\0') != std::string::npos) {
    errors.add({}, "the file is not text; save it as UTF-8");
    return std::nullopt;
  }
  std::string text;
  char previous = '\0';
  for (const char c : *raw) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  // Web pages and chat programs put no-break spaces where spaces were.
  return withPlainSpaces(text);
}

}  // namespace moonquake::harness
