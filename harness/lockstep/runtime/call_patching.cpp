#include "harness/lockstep/runtime/call_patching.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "harness/lockstep/runtime/traps.h"

// A stub jumps here with the call's number in rax and the address to go on at in rcx, below the red
// zone. Like `syscall`, it changes only rax, rcx and r11. libc keeps nothing in the wider vector
// registers across a call.
asm(R"(
  .pushsection .text
  .type lockstepPatchedCall, @function
lockstepPatchedCall:
  .cfi_startproc
  .cfi_def_cfa rsp, 128
  .cfi_register rip, rcx
  pushfq
  .cfi_adjust_cfa_offset 8
  push %rcx
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset rip, 0
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset rbp, 0
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  .irp name, r9, r8, r10, rdx, rsi, rdi
  push %\name
  .endr
  mov %rax, %rdi
  mov %rsp, %rsi
  sub $256, %rsp
  and $-16, %rsp
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps %xmm\n, 16 * \n(%rsp)
  .endr
  call lockstepHandlePatchedCall
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps 16 * \n(%rsp), %xmm\n
  .endr
  lea -48(%rbp), %rsp
  .irp name, rdi, rsi, rdx, r10, r8, r9, rbp
  pop %\name
  .endr
  .cfi_def_cfa rsp, 144
  .cfi_restore rbp
  pop %rcx
  .cfi_adjust_cfa_offset -8
  .cfi_register rip, rcx
  popfq
  .cfi_adjust_cfa_offset -8
  lea 128(%rsp), %rsp
  .cfi_adjust_cfa_offset -128
  jmp *%rcx
  .cfi_endproc
  .size lockstepPatchedCall, . - lockstepPatchedCall
  .popsection
)");

extern "C" {
[[gnu::visibility("hidden")]] void lockstepPatchedCall();

[[gnu::used]] long lockstepHandlePatchedCall(long number, const std::array<long, 6>* args) {
  moonquake::lockstep::Call call{number, *args};
  return moonquake::lockstep::handleCall(call);
}
}

namespace moonquake::lockstep {
namespace {

/// None of these needs the registers of a trap.
constexpr std::array kPatchedCalls{
    SYS_futex,      SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_ctl,       SYS_poll,
    SYS_ppoll,      SYS_write,      SYS_writev,      SYS_readv,           SYS_sendto,
    SYS_recvfrom,   SYS_sendmsg,    SYS_recvmsg,     SYS_timerfd_settime, SYS_clock_nanosleep,
    SYS_getsockopt, SYS_getrandom,  SYS_getpid};
constexpr std::size_t kCodePageBytes = 4096;

struct [[gnu::packed]] CallSite {
  std::uint8_t opcode;
  std::int32_t operand;
  std::array<std::uint8_t, 2> syscall;
};
constexpr std::uint8_t kMoveToEax = 0xb8;
constexpr std::uint8_t kJump = 0xe9;

struct [[gnu::packed]] Stub {
  std::array<std::uint8_t, 5> skip_red_zone{0x48, 0x8d, 0x64, 0x24, 0x80};
  std::uint8_t move_to_eax = kMoveToEax;
  std::int32_t number = 0;
  std::array<std::uint8_t, 2> move_to_rcx{0x48, 0xb9};
  std::uintptr_t next = 0;
  std::array<std::uint8_t, 2> move_to_r11{0x49, 0xbb};
  void (*entry)() = lockstepPatchedCall;
  std::array<std::uint8_t, 3> jump_to_r11{0x41, 0xff, 0xe3};
};

constinit std::uintptr_t libc_code_start = 0;
constinit std::uintptr_t libc_code_end = 0;
constinit std::span<Stub> free_stubs;

/// Returns false if the kernel does not let code be changed.
bool writeCode(void* to, const void* from, std::size_t size) {
  const std::uintptr_t page = asWord(to) / kCodePageBytes * kCodePageBytes;
  const std::size_t length = asWord(to) + size - page;
  if (raw(SYS_mprotect, page, length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  lockstepCopy(to, from, size);
  raw(SYS_mprotect, page, length, PROT_READ | PROT_EXEC);
  return true;
}

}  // namespace

void findLibc() {
  if (libc_code_end != 0) return;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
        const auto function = reinterpret_cast<std::uintptr_t>(gnu_get_libc_version);
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          if (segment.p_type != PT_LOAD || function - start >= segment.p_memsz) continue;
          libc_code_start = start;
          libc_code_end = start + segment.p_memsz;
        }
        return 0;
      },
      nullptr);
  // The kernel fills the gaps between libraries first, so this is nearly always within a jump.
  const long page = raw(SYS_mmap, nullptr, kCodePageBytes, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page > 0) free_stubs = {reinterpret_cast<Stub*>(page), kCodePageBytes / sizeof(Stub)};
}

void patchCall(long number, std::uintptr_t next) {
  if (next < libc_code_start + sizeof(CallSite) || next > libc_code_end || free_stubs.empty())
    return;
  auto* site = reinterpret_cast<CallSite*>(next) - 1;
  if (site->opcode != kMoveToEax || site->operand != number) return;
  if (std::ranges::count(kPatchedCalls, number) == 0) return;

  const long distance = asWord(free_stubs.data()) - asWord(&site->syscall);
  const Stub stub{.number = site->operand, .next = next};
  const CallSite jump{kJump, static_cast<std::int32_t>(distance), site->syscall};
  const bool patched = jump.operand == distance &&
                       writeCode(free_stubs.data(), &stub, sizeof stub) &&
                       writeCode(site, &jump, sizeof jump);
  free_stubs = free_stubs.subspan(patched ? 1 : free_stubs.size());
}

}  // namespace moonquake::lockstep
