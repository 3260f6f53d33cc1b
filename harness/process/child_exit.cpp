#include "harness/process/child_exit.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

#include "harness/process/folder.h"
#include "harness/process/stack_traces.h"

// Null unless LeakSanitizer is linked in.
extern "C" [[gnu::weak]] int __lsan_do_recoverable_leak_check();

// An abort, which is also how a hung child is ended, prints its stack, and a race ends the process
// as any other report does. ThreadSanitizer would also sleep a second at each node's exit, and
// report its own symbolizer when a hung node prints its stacks from a signal handler. The
// sanitizers call these.
extern "C" const char* __asan_default_options() { return "handle_abort=1"; }
extern "C" const char* __tsan_default_options() {
  return "handle_abort=1 halt_on_error=1 atexit_sleep_ms=0 report_signal_unsafe=0";
}
extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }

namespace moonquake::harness {

pid_t forkChild(const Descriptor& output, int signal) {
  const pid_t parent = getpid();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throwErrno("cannot start a process");
  if (child > 0) return child;

  prctl(PR_SET_PDEATHSIG, signal);
  if (getppid() != parent) _exit(1);
  // A thousand failing seeds must not leave a thousand core files.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  return 0;
}

bool checksForLeaks() { return __lsan_do_recoverable_leak_check != nullptr; }

bool heapLeaks() { return checksForLeaks() && __lsan_do_recoverable_leak_check() != 0; }

std::string causeOfDeath(int status) {
  if (WIFEXITED(status)) {
    return fmt::format("the process exited with status {} before the run had ended",
                       WEXITSTATUS(status));
  }
  const int signal = WTERMSIG(status);
  return fmt::format("the process died of signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? "; the machine may be out of memory" : "");
}

std::string_view firstSignOfDeath(std::string_view output) {
  const std::size_t mark = std::min(
      {output.find("Sanitizer:"), output.find(": runtime error: "), output.find(kInThread)});
  if (mark == std::string_view::npos) return {};
  output.remove_prefix(output.rfind('\n', mark) + 1);
  return output.substr(0, output.find('\n'));
}

bool hasChildren(pid_t pid) {
  const std::string threads = fmt::format("/proc/{}/task", pid);
  return std::ranges::any_of(numbersIn(threads), [&threads](int thread) {
    return std::ifstream(fmt::format("{}/{}/children", threads, thread)).peek() != EOF;
  });
}

std::string_view sanitizerSummary(std::string_view output) {
  constexpr std::string_view kMark = "SUMMARY: ";
  const std::size_t mark = output.rfind(kMark);
  if (mark == std::string_view::npos) return {};
  output.remove_prefix(mark + kMark.size());
  return output.substr(0, output.find('\n'));
}

std::string withoutMiddle(std::string output) {
  constexpr std::size_t kKept = 64 << 10;
  if (output.size() <= kKept) return output;
  const std::size_t cut = output.size() - kKept;
  return output.replace(kKept / 2, cut, fmt::format("\n[{} bytes left out]\n", cut));
}

}  // namespace moonquake::harness
