// Symbolizing frames without a sanitizer allocates, which is not async-signal-safe. That is
// acceptable, since the process has crashed or hung by then, and its parent waits with a timeout.
#include "harness/process/stack_traces.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <span>
#include <tuple>
#include <utility>

#include "harness/process/posix_util.h"

// This weak symbol is null unless a sanitizer is linked in.
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();
extern "C" [[gnu::weak]] void __sanitizer_symbolize_pc(void* pc, const char* format, char* text,
                                                       std::size_t size);
// The linker defines these if the program has the lockstep scheduler, whose code is in one section.
// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names.
extern "C" [[gnu::weak]] const char __start_lockstep_text[];
extern "C" [[gnu::weak]] const char __stop_lockstep_text[];
// NOLINTEND(readability-identifier-naming)

namespace moonquake::harness {
namespace {

using Frames = std::array<void*, 128>;

// The main thread of a forked process still has its parent's frames on its stack. They are left out
// of the trace.
thread_local int inherited_frames = 0;

// Prints the frame in the sanitizers' format, which triage parses.
void printFrame(int number, void* address) {
  if (__sanitizer_symbolize_pc != nullptr) {
    std::array<char, 1024> text{};
    __sanitizer_symbolize_pc(address, "%F %L", text.data(), text.size());
    return fmt::print(stderr, "    #{} {} {}\n", number, address, text.data());
  }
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

bool isInScheduler(const void* address) {
  return std::less()(static_cast<const void*>(__start_lockstep_text), address) &&
         std::less_equal()(address, static_cast<const void*>(__stop_lockstep_text));
}

/// Prints the frames outside the one that a handler returns to, which is the signal trampoline or
/// the lockstep scheduler.
void printBacktrace(const void* return_address) {
  Frames frames{};
  int count = backtrace(frames.data(), frames.size());
  if (std::cmp_less(count, frames.size())) count -= inherited_frames;
  const auto all = std::span(frames).first(std::max(count, 0));
  const auto caller = std::ranges::find(all, return_address);
  int number = 0;
  for (auto frame = caller == all.end() ? all.begin() : caller + 1; frame != all.end(); ++frame) {
    if (!isInScheduler(*frame)) printFrame(number++, *frame);
  }
  fmt::print(stderr, "\n");
}

void printStack(int signal) {
  const int error = errno;
  printHeading(signal);
  if (__sanitizer_print_stack_trace != nullptr) {
    __sanitizer_print_stack_trace();
  } else {
    printBacktrace(__builtin_return_address(0));
  }
  errno = error;
  if (signal == kPrintStackSignal) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

// A sanitizer's own trace would show the scheduler's frames.
void printOwnStack() {
  const int error = errno;
  printHeading(kPrintStackSignal);
  printBacktrace(__builtin_return_address(0));
  errno = error;
}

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
