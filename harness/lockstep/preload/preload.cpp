// The library that a session preloads into each program that is executed. Its constructor runs
// before any other, so that the program's heap and clocks are under control from the start.
#include <execinfo.h>
#include <sys/prctl.h>

#include "harness/lockstep/calls/exec_calls.h"
#include "harness/lockstep/runtime/attach.h"
#include "harness/lockstep/scheduler/machine.h"

#define MOONQUAKE_REPLACE(name, function) \
  asm(".text\n.globl " #name "\n.type " #name ", @function\n" #name ": jmp " #function);
#include "harness/lockstep/runtime/replacements.inc"
#undef MOONQUAKE_REPLACE

namespace moonquake::lockstep {
namespace {

void printCallerStack() {
  std::array<char, 16> name{};
  raw(SYS_prctl, PR_GET_NAME, name.data());
  (Text() << "Stack of thread \"" << name.data() << "\":\n").writeTo(STDERR_FILENO);
  std::array<void*, 128> frames{};
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  (Text() << "\n").writeTo(STDERR_FILENO);
}

[[gnu::constructor]] void joinSession() {
  if (mapSharedMemory() != 0) fatal("this library is only for programs that moonquake runs");
  finishExec();
  if (!attachProcess(printCallerStack).empty()) fatal("the program cannot be put in lockstep");
}

}  // namespace
}  // namespace moonquake::lockstep
