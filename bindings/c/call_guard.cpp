#include "bindings/c/call_guard.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace moonquake::bindings {

void printError(const char* function, std::string_view cause) noexcept {
  // This allocates nothing, since the cause may be a lack of memory. Control characters become
  // spaces, so that text from a peer cannot forge a log line.
  std::array<char, 4096> line{};
  std::ranges::replace_copy_if(
      cause.substr(0, line.size() - 1), line.begin(), [](unsigned char c) { return c < ' '; }, ' ');
  std::fprintf(stderr, "moonquake: %s: %s\n", function, line.data());
}

void warnIfFailed(EngineInstance& instance, const char* function, const Status& status) {
  const std::optional<LogLevel> threshold = instance.adapter().settings().log_level;
  if (!status.ok() && threshold && *threshold <= LogLevel::kWarning) {
    printError(function, status.message());
  }
}

void shutDownOrPrintError(EngineInstance& instance, const char* function) {
  if (!instance.adapter().checkNotForked().ok()) return;
  if (const Status status = instance.adapter().engine().shutdown(); !status.ok()) {
    printError(function, status.withContext("registered memory may still be written").message());
  }
}

}  // namespace moonquake::bindings
