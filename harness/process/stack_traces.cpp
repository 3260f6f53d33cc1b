// Naming frames without a sanitizer allocates, which is not safe in a signal handler. But the
// process is lost by then, and its parent does not wait for ever.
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

// Null unless a sanitizer is linked in.
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();

namespace moonquake::harness {
namespace {

using Frames = std::array<void*, 128>;

// A forked process's main thread stands on its parent's stack, which says nothing of it.
thread_local int inherited_frames = 0;

// In the sanitizers' layout, which triage reads.
void printFrame(int number, void* address) {
  Dl_info info{};
  // A call that never returns may be its function's last instruction.
  dladdr(static_cast<char*>(address) - (number > 0 ? 1 : 0), &info);
  const char* symbol = info.dli_sname != nullptr ? info.dli_sname : "";
  fmt::print(stderr, "    #{} {} {}{} ({}+{:#x})\n", number, address, *symbol != 0 ? "in " : "",
             demangled(symbol), info.dli_fname != nullptr ? info.dli_fname : "",
             static_cast<char*>(address) - static_cast<char*>(info.dli_fbase));
}

void say(std::initializer_list<std::string_view> words) {
  // In one write, which a kill cannot cut short.
  std::array<char, 64> line{};
  char* end = line.data();
  for (const auto word : words) end += word.copy(end, line.end() - end);
  std::ignore = write(STDERR_FILENO, line.data(), end - line.data());
}

void printHeading(int signal) {
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  if (signal == kPrintStackSignal) {
    say({"Stack of thread \"", thread.data(), "\":\n"});
  } else {
    say({"SIG", sigabbrev_np(signal), kInThread, thread.data(), "\":\n"});
  }
}

[[gnu::noinline]] void printOwnStack() {
  constexpr int kOwnFrames = 3;  // This, the handler, and the kernel's return from that.
  Frames frames{};
  int count = backtrace(frames.data(), frames.size());
  if (std::cmp_less(count, frames.size())) count -= inherited_frames;
  for (int i = kOwnFrames; i < count; ++i) printFrame(i - kOwnFrames, frames[i]);
  fmt::print(stderr, "\n");
}

void printStack(int signal) {
  const int error = errno;
  printHeading(signal);
  if (__sanitizer_print_stack_trace != nullptr) {
    __sanitizer_print_stack_trace();
  } else {
    printOwnStack();
  }
  errno = error;
  if (signal == kPrintStackSignal) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void printStacksOnSignals() {
  std::signal(kPrintStackSignal, printStack);
  if (__sanitizer_print_stack_trace != nullptr) return;
  Frames frames{};
  inherited_frames = backtrace(frames.data(), frames.size()) - 2;  // Less this, and its caller.
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    std::signal(signal, printStack);
  }
}

}  // namespace moonquake::harness
