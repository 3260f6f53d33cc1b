#include "engine/platform/os/checked_io.h"

#include <cstring>

#include "engine/platform/os/restartable_copy.h"

#if defined(__x86_64__) && defined(__LP64__) && __has_include(<sys/rseq.h>)
#define MOONQUAKE_CHECKED_IO_RSEQ 1
#include <dlfcn.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdint>

// A caller points the thread's `rseq_cs` at a sequence's descriptor before its check. If the thread
// is then interrupted outside the sequence, the kernel clears that field, and the sequence's first
// instruction sees it. If it is interrupted inside, the kernel resumes it at the abort label.
extern "C" {
/// Returns how many bytes remain to be copied.
std::size_t moonquakeCheckedCopy(void* to, const void* from, const volatile void* rseq_cs,
                                 std::size_t length);
/// Returns the system call's result, or -ECANCELED if it was not made.
long moonquakeCheckedReceive(long fd, msghdr* message, const volatile void* rseq_cs);
extern const char kMoonquakeCheckedCopySequence[];
extern const char kMoonquakeCheckedReceiveSequence[];
}

static_assert(RSEQ_SIG == 0x53053053 && SYS_recvmsg == 47 && ECANCELED == 125);

asm(R"(
.macro moonquake_checked_begin function, descriptor
  .pushsection .data.rel.ro, "aw"
  .balign 32
  .globl \descriptor
  .hidden \descriptor
\descriptor:
  .long 0, 0
  .quad \function, .L\function\()_done - \function, .L\function\()_abort
  .popsection

  .pushsection .text
  .globl \function
  .hidden \function
  .type \function, @function
\function:
  .cfi_startproc
  leaq \descriptor(%rip), %rax
  cmpq %rax, (%rdx)
  jne .L\function\()_abort
.endm

.macro moonquake_checked_end function
  ret
  .cfi_endproc
  .size \function, . - \function
  .popsection
.endm

  moonquake_checked_begin moonquakeCheckedCopy, kMoonquakeCheckedCopySequence
  rep movsb
.LmoonquakeCheckedCopy_done:
  xorl %eax, %eax
  ret
  .long 0x53053053
.LmoonquakeCheckedCopy_abort:
  movq %rcx, %rax
  moonquake_checked_end moonquakeCheckedCopy

  # A sequence may hold no system call but as its last instruction.
  moonquake_checked_begin moonquakeCheckedReceive, kMoonquakeCheckedReceiveSequence
  xorl %edx, %edx
  movl $47, %eax
  syscall
.LmoonquakeCheckedReceive_done:
  ret
  .long 0x53053053
.LmoonquakeCheckedReceive_abort:
  movq $-125, %rax
  moonquake_checked_end moonquakeCheckedReceive
)");
#endif

namespace moonquake::os {
namespace {

bool checkThenCopy(std::span<const MemoryCopy> copies, const std::function<bool()>& allowed) {
  if (!allowed()) return false;
  for (const MemoryCopy& copy : copies) std::memcpy(copy.to, copy.from, copy.length);
  return true;
}

std::optional<ssize_t> checkThenReceive(int fd, msghdr* message,
                                        const std::function<bool()>& allowed) {
  if (!allowed()) return std::nullopt;
  return recvmsg(fd, message, 0);
}

}  // namespace

bool copyDetectsPreemption() { return restartableCpu() >= 0; }

#ifdef MOONQUAKE_CHECKED_IO_RSEQ

namespace {

volatile rseq& threadRseq() {
  return *reinterpret_cast<volatile rseq*>(static_cast<char*>(__builtin_thread_pointer()) +
                                           __rseq_offset);
}

/// Sets the thread's `rseq_cs`, and clears it on exit, since it must not be left pointing into a
/// library that may be unloaded.
class RseqScope {
 public:
  explicit RseqScope(const char* descriptor) : descriptor_(descriptor) {}
  ~RseqScope() { area_.rseq_cs = 0; }

  RseqScope(const RseqScope&) = delete;
  RseqScope& operator=(const RseqScope&) = delete;

  bool check(const std::function<bool()>& allowed) {
    area_.rseq_cs = reinterpret_cast<std::uintptr_t>(descriptor_);
    return allowed();
  }
  const volatile void* field() const { return &area_.rseq_cs; }

 private:
  const char* descriptor_;
  volatile rseq& area_ = threadRseq();
};

const void* libraryDefining(const char* symbol) {
  Dl_info info{};
  return dladdr(dlsym(RTLD_DEFAULT, symbol), &info) == 0 ? nullptr : info.dli_fbase;
}

}  // namespace

bool receiveDetectsPreemption() {
  static const bool kFromLibc =
      libraryDefining("recvmsg") == libraryDefining("gnu_get_libc_version");
  return kFromLibc && copyDetectsPreemption();
}

bool copyIf(std::span<const MemoryCopy> copies, const std::function<bool()>& allowed) {
  if (!copyDetectsPreemption()) return checkThenCopy(copies, allowed);
  RseqScope scope(kMoonquakeCheckedCopySequence);
  if (!scope.check(allowed)) return false;
  for (const MemoryCopy& copy : copies) {
    for (std::size_t left = copy.length; left > 0;) {
      const std::size_t done = copy.length - left;
      left = moonquakeCheckedCopy(copy.to + done, copy.from + done, scope.field(), left);
      if (left > 0 && !scope.check(allowed)) return false;
    }
  }
  return true;
}

std::optional<ssize_t> receiveIf(int fd, msghdr* message, const std::function<bool()>& allowed) {
  if (!receiveDetectsPreemption()) return checkThenReceive(fd, message, allowed);
  RseqScope scope(kMoonquakeCheckedReceiveSequence);
  long result = -ECANCELED;
  while (result == -ECANCELED) {
    if (!scope.check(allowed)) return std::nullopt;
    result = moonquakeCheckedReceive(fd, message, scope.field());
  }
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

#else

bool receiveDetectsPreemption() { return false; }

bool copyIf(std::span<const MemoryCopy> copies, const std::function<bool()>& allowed) {
  return checkThenCopy(copies, allowed);
}

std::optional<ssize_t> receiveIf(int fd, msghdr* message, const std::function<bool()>& allowed) {
  return checkThenReceive(fd, message, allowed);
}

#endif

}  // namespace moonquake::os
