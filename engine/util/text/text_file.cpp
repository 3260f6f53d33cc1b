#include "engine/util/text/text_file.h"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>

#include "engine/util/text/errno_text.h"
#include "engine/util/text/quantity.h"

namespace moonquake::text {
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

Status readBytes(const std::string& path, std::size_t max_bytes, std::string& bytes) {
  bytes.clear();
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path.c_str(), "rbe"),
                                                               std::fclose);
  std::array<char, 16384> block{};
  while (stream && std::feof(stream.get()) == 0 && std::ferror(stream.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), stream.get()));
    if (bytes.size() > max_bytes) {
      return Status::InvalidArgument("the file is larger than the limit of " +
                                     formatSize(max_bytes));
    }
  }
  if (stream && std::ferror(stream.get()) == 0) return {};
  return Status::InvalidArgument("cannot be read: " + errorText(errno));
}

Status decodeText(std::string_view bytes, std::string& text) {
  constexpr std::string_view kUtf8Bom = "\xef\xbb\xbf";
  if (bytes.starts_with(kUtf8Bom)) bytes.remove_prefix(kUtf8Bom.size());
  const bool wide = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::optional<std::string> raw = wide ? fromUtf16(std::string(bytes)) : std::string(bytes);
  if (!raw || raw->find('\0') != std::string::npos) {
    return Status::InvalidArgument("the file is not text; save it as UTF-8");
  }
  std::string lines;
  char previous = '\0';
  for (const char c : *raw) {
    if (c != '\n' || previous != '\r') lines += c == '\r' ? '\n' : c;
    previous = c;
  }
  // Text that was copied from a web page or a chat program may have no-break spaces.
  text = withPlainSpaces(lines);
  return {};
}

Status readTextFile(const std::string& path, std::size_t max_bytes, std::string& text) {
  std::string bytes;
  const Status status = readBytes(path, max_bytes, bytes);
  return status.ok() ? decodeText(bytes, text) : status;
}

}  // namespace moonquake::text
