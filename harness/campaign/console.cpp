#include "harness/campaign/console.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <system_error>

namespace moonquake::campaign {
namespace {

std::atomic<int> output_error{0};

}  // namespace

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
  const bool written = std::fputs(printable(text).c_str(), stream) >= 0 && std::fflush(stream) == 0;
  if (!written && stream == stdout && errno != EPIPE && errno != EBADF && errno != EIO) {
    output_error = errno;
  }
}

void checkOutput() {
  if (output_error == 0) return;
  throw std::system_error(output_error, std::generic_category(), "cannot write to standard output");
}

}  // namespace moonquake::campaign
