// Symbolizing frames without a sanitizer allocates, which is not async-signal-safe. That is
// acceptable, since the process has crashed or hung by then, and its parent waits with a timeout.
#include "harness/process/stack_traces.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <utility>

#include "harness/process/posix_util.h"

// This weak symbol is null unless a sanitizer is linked in.
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();

namespace moonquake::harness {
namespace {

using Frames = std::array<void*, 128>;

// The main thread of a forked process still has its parent's frames on its stack. They are left out
// of the trace.
thread_local int inherited_frames = 0;

// Prints the frame in the sanitizers' format, which triage parses.
void printFrame(int number, void* address) {
  Dl_info info{};
  // A call that never returns may be its function's last instruction, so the return address may lie
  // in the next function.
  dladdr(static_cast<char*>(address) - (number > 0 ? 1 : 0), &info);
  const char* symbol = info.dli_sname != nullptr ? info.dli_sname : "";
  fmt::print(stderr, "    #{} {} {}{} ({}+{:#x})\n", number, address, *symbol != 0 ? "in " : "",
             demangled(symbol), info.dli_fname != nullptr ? info.dli_fname : "",
             static_cast<char*>(address) - static_cast<char*>(info.dli_fbase));
}

void writeToStderr(std::initializer_list<std::string_view> parts) {
  // The line goes out in one write, so that a kill cannot truncate it.
  std::array<char, 64> line{};
  char* end = line.data();
  for (const auto part : parts) end += part.copy(end, line.end() - end);
  std::ignore = write(STDERR_FILENO, line.data(), end - line.data());
}

void printHeading(int signal) {
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  if (signal == kPrintStackSignal) {
    writeToStderr({kStackOfThread, thread.data(), "\":\n"});
  } else {
    writeToStderr({"SIG", sigabbrev_np(signal), kInThread, thread.data(), "\":\n"});
  }
}

[[gnu::noinline]] void printBacktrace() {
  // These are this function, the handler and the kernel's signal trampoline.
  constexpr int kHandlerFrames = 3;
  Frames frames{};
  int count = backtrace(frames.data(), frames.size());
  if (std::cmp_less(count, frames.size())) count -= inherited_frames;
  for (int i = kHandlerFrames; i < count; ++i) printFrame(i - kHandlerFrames, frames[i]);
  fmt::print(stderr, "\n");
}

void printStack(int signal) {
  const int error = errno;
  printHeading(signal);
  if (__sanitizer_print_stack_trace != nullptr) {
    __sanitizer_print_stack_trace();
  } else {
    printBacktrace();
  }
  errno = error;
  if (signal == kPrintStackSignal) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void printOwnStack() { printStack(kPrintStackSignal); }

void printStacksOnSignals() {
  std::signal(kPrintStackSignal, printStack);
  if (__sanitizer_print_stack_trace != nullptr) return;
  Frames frames{};
  // The frames of this function and its caller are not inherited.
  inherited_frames = backtrace(frames.data(), frames.size()) - 2;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    std::signal(signal, printStack);
  }
}

}  // namespace moonquake::harness
