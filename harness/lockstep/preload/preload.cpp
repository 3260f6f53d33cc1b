// The library that a session preloads into each program that is executed. Its constructor runs
// before any other, so that the program's heap and clocks are under control from the start.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unwind.h>

#include "harness/lockstep/calls/exec_calls.h"
#include "harness/lockstep/runtime/attach.h"
#include "harness/lockstep/scheduler/machine.h"

#define MOONQUAKE_REPLACE(name, function) \
  asm(".text\n.globl " #name "\n.type " #name ", @function\n" #name ": jmp " #function);
#include "harness/lockstep/runtime/replacements.inc"
#undef MOONQUAKE_REPLACE

namespace moonquake::lockstep {
namespace {

constexpr int kMaxFrames = 128;
constexpr int kHeapStepBytes = 64 << 20;

struct StackPrinter {
  int fd = STDERR_FILENO;
  int frames = 0;
};

// This does not allocate, since the thread may have been stopped inside malloc.
_Unwind_Reason_Code printFrame(_Unwind_Context* context, void* state) {
  StackPrinter& printer = *static_cast<StackPrinter*>(state);
  int interrupted = 0;
  const std::uintptr_t next = _Unwind_GetIPInfo(context, &interrupted);
  if (next == 0) return _URC_END_OF_STACK;
  // A return address may lie in the next line, or the next function.
  const std::uintptr_t address = interrupted != 0 ? next : next - 1;
  Dl_info frame{};
  Dl_info own{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(address), &frame, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  dladdr(reinterpret_cast<void*>(printFrame), &own);
  if (frame.dli_fbase == own.dli_fbase) return _URC_NO_REASON;

  std::array<char, 17> offset{};
  std::to_chars(offset.begin(), offset.end(), address - (object != nullptr ? object->l_addr : 0),
                16);
  Text<1024> line;
  line << "    #" << printer.frames << " ";
  if (frame.dli_sname != nullptr) line << "in " << frame.dli_sname << " ";
  line << "(" << (frame.dli_fname != nullptr ? frame.dli_fname : "") << "+0x" << offset.data()
       << ")\n";
  line.writeTo(printer.fd);
  return ++printer.frames < kMaxFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void printCallerStack() {
  std::array<char, 16> name{};
  raw(SYS_prctl, PR_GET_NAME, name.data());
  // A test runner may have captured the program's own standard error, and will not live to show it.
  const int fd = raw(SYS_fcntl, kStandardErrorFd, F_GETFD) >= 0 ? kStandardErrorFd : STDERR_FILENO;
  (Text() << "Stack of thread \"" << name.data() << "\" (" << currentThread().id << ") of "
          << currentProcess().name.view() << " (" << currentProcess().id << "):\n")
      .writeTo(fd);
  StackPrinter printer{fd};
  _Unwind_Backtrace(printFrame, &printer);
  (Text() << "\n").writeTo(fd);
}

[[gnu::constructor]] void joinSession() {
  if (mapSharedMemory() != 0) fatal("this library is only for programs that moonquake runs");
  // Some programs hook mmap and take locks there. How often malloc calls it must not depend on
  // small things, such as the size of the environment.
  mallopt(M_TOP_PAD, kHeapStepBytes);
  mallopt(M_TRIM_THRESHOLD, 2 * kHeapStepBytes);
  finishExec();
  if (!attachProcess(printCallerStack).empty()) fatal("the program cannot be put in lockstep");
}

}  // namespace
}  // namespace moonquake::lockstep
