#include "bindings/c/call_guard.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace moonquake::bindings {

void complain(const char* function, std::string_view cause) noexcept {
  // It allocates nothing, as the cause may be a lack of memory. A peer's words cannot forge a line.
  std::array<char, 4096> line{};
  std::ranges::replace_copy_if(
      cause.substr(0, line.size() - 1), line.begin(), [](unsigned char c) { return c < ' '; }, ' ');
  std::fprintf(stderr, "moonquake: %s: %s\n", function, line.data());
}

void warn(Instance& instance, const char* function, const Status& status) {
  const std::optional<LogLevel> threshold = instance.node().settings().log_level;
  if (!status.ok() && threshold && *threshold <= LogLevel::kWarning) {
    complain(function, status.message());
  }
}

void shutDownOrComplain(Instance& instance, const char* function) {
  if (!instance.node().checkProcess().ok()) return;
  if (const Status status = instance.node().engine().shutdown(); !status.ok()) {
    complain(function, status.withContext("registered memory may still be written").message());
  }
}

}  // namespace moonquake::bindings
