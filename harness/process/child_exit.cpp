#include "harness/process/child_exit.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

#include "harness/process/posix_util.h"
#include "harness/process/stack_traces.h"

// This weak symbol is null unless LeakSanitizer is linked in.
extern "C" [[gnu::weak]] int __lsan_do_recoverable_leak_check();

// The sanitizers call these for their default options. An abort, which is also how a hung child is
// ended, prints its stack, and a data race ends the process as any other report does. Without the
// last two options, ThreadSanitizer would sleep for a second at each node's exit, and would report
// its own symbolizer when a hung node prints its stacks from a signal handler.
extern "C" const char* __asan_default_options() { return "handle_abort=1"; }
extern "C" const char* __tsan_default_options() {
  return "handle_abort=1 halt_on_error=1 atexit_sleep_ms=0 report_signal_unsafe=0";
}
extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }

namespace moonquake::harness {

bool checksForLeaks() { return __lsan_do_recoverable_leak_check != nullptr; }

bool reportHeapLeaks() { return checksForLeaks() && __lsan_do_recoverable_leak_check() != 0; }

std::string describeExit(int status) {
  if (WIFEXITED(status)) {
    return fmt::format("the process exited with status {} before the run had ended",
                       WEXITSTATUS(status));
  }
  const int signal = WTERMSIG(status);
  return fmt::format("the process died of signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? "; the machine may be out of memory" : "");
}

std::string_view firstCrashLine(std::string_view output) {
  const std::size_t position = std::min(
      {output.find("Sanitizer:"), output.find(": runtime error: "), output.find(kInThread)});
  if (position == std::string_view::npos) return {};
  output.remove_prefix(output.rfind('\n', position) + 1);
  return output.substr(0, output.find('\n'));
}

bool hasChildren(pid_t pid) {
  const std::string threads = fmt::format("/proc/{}/task", pid);
  return std::ranges::any_of(numericEntries(threads), [&threads](int thread) {
    return std::ifstream(fmt::format("{}/{}/children", threads, thread)).peek() != EOF;
  });
}

std::string_view sanitizerSummary(std::string_view output) {
  constexpr std::string_view kPrefix = "SUMMARY: ";
  const std::size_t position = output.rfind(kPrefix);
  if (position == std::string_view::npos) return {};
  output.remove_prefix(position + kPrefix.size());
  return output.substr(0, output.find('\n'));
}

std::string truncateMiddle(std::string output) {
  constexpr std::size_t kMaxOutputBytes = 64 << 10;
  if (output.size() <= kMaxOutputBytes) return output;
  const std::size_t omitted = output.size() - kMaxOutputBytes;
  return output.replace(kMaxOutputBytes / 2, omitted,
                        fmt::format("\n[{} bytes left out]\n", omitted));
}

}  // namespace moonquake::harness
