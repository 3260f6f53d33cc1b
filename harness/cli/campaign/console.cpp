#include "harness/cli/campaign/console.h"

#include <fmt/core.h>

namespace moonquake::cli {

std::string printable(std::string_view text) {
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < ' ' && c != '\n' && c != '\t') || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += c;
    }
  }
  return shown;
}

void print(std::FILE* stream, std::string_view text) {
  std::fputs(printable(text).c_str(), stream);
  std::fflush(stream);
}

std::string countOf(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace moonquake::cli
