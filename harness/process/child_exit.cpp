#include "harness/process/child_exit.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>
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
extern "C" const char* __asan_default_options() {
  // An allocator that gives memory back reads the clock as it grows, which would make a run in
  // lockstep depend on the heap's history.
  return "handle_abort=1 allocator_release_to_os_interval_ms=-1";
}
extern "C" const char* __tsan_default_options() {
  return "handle_abort=1 halt_on_error=1 atexit_sleep_ms=0 report_signal_unsafe=0";
}
extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }

namespace moonquake::harness {
namespace {

constexpr std::size_t kMaxOutputBytes = 64 << 10;
constexpr std::size_t kNoteBytes = 64;
constexpr std::string_view kLeftOut = " bytes left out";

/// Returns the lines of the first stack traces and sanitizer reports in the text. Other threads may
/// have printed any amount between those lines.
std::string crashReportsIn(std::string_view text) {
  std::string reports;
  std::string_view skipped;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (!line.starts_with("    #") && !line.starts_with(kStackOfThread) &&
        firstCrashLine(line).empty()) {
      skipped = line;
      continue;
    }
    // A sanitizer says what a stack is in the line above it.
    const std::string_view heading = line.starts_with("    #0 ") ? skipped : "";
    if (reports.size() + heading.size() + line.size() > kMaxOutputBytes / 2) break;
    reports.append(heading).append(line);
    skipped = {};
  }
  return reports;
}

/// Returns the size of the text before any earlier `truncateMiddle`.
std::size_t originalSize(std::string_view text) {
  std::size_t size = text.size();
  for (std::size_t end = 0; (end = text.find(kLeftOut, end + 1)) != std::string_view::npos;) {
    const std::size_t begin = text.find_last_not_of("0123456789", end - 1) + 1;
    std::size_t left_out = 0;
    std::from_chars(text.data() + begin, text.data() + end, left_out);
    size += left_out;
  }
  return size;
}

}  // namespace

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
  if (output.size() <= kMaxOutputBytes) return output;
  const std::string_view all = output;
  // The reports are found first, since the two ends get the room that those leave.
  const std::size_t margin = kMaxOutputBytes / 8;
  const std::size_t report_bytes =
      crashReportsIn(all.substr(margin, all.size() - 2 * margin)).size();
  const std::size_t end_bytes = (kMaxOutputBytes - report_bytes - kNoteBytes) / 2;
  // Each end is cut at a line's end, unless its lines are very long.
  std::size_t from = all.rfind('\n', end_bytes - 1) + 1;
  if (from < margin) from = end_bytes;
  std::size_t to = all.find('\n', all.size() - end_bytes);
  to = to < all.size() - margin ? to + 1 : all.size() - end_bytes;

  const std::string_view middle = all.substr(from, to - from);
  const std::string reports = crashReportsIn(middle);
  const std::string note =
      fmt::format("\n[{}{}]\n", originalSize(middle) - reports.size(), kLeftOut);
  return output.replace(from, to - from, note + reports);
}

}  // namespace moonquake::harness
