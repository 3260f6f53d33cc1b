#include "harness/lockstep/scheduler/raw_syscall.h"

// Unwinders know a signal frame by the restorer's exact instructions, if it has no unwind table,
// and gdb also wants it to be named __restore_rt.
asm(R"(
  .macro lockstep_symbol name
  .globl \name
  .hidden \name
\name:
  .endm

  .pushsection .text
  lockstep_symbol kLockstepUntrappedBegin
  nop

  .type lockstepSyscall, @function
  lockstep_symbol lockstepSyscall
  .cfi_startproc
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  syscall
  ret
  .cfi_endproc
  .size lockstepSyscall, . - lockstepSyscall

  .type lockstepClone, @function
  lockstep_symbol lockstepClone
  .cfi_startproc
  mov %rdx, %r8
  mov %rcx, %r9
  xor %edx, %edx
  xor %r10d, %r10d
  mov $56, %eax
  syscall
  test %rax, %rax
  jz 1f
  ret
1:
  .cfi_undefined rip
  xor %ebp, %ebp
  mov %rsp, %rdi
  call *%r9
  ud2
  .cfi_endproc
  .size lockstepClone, . - lockstepClone

  lockstep_symbol lockstepResume
  mov %rdi, %rsp
  nop
  .type __restore_rt, @function
__restore_rt:
  movq $15, %rax
  syscall
  ud2
  .size __restore_rt, . - __restore_rt
  lockstep_symbol kLockstepUntrappedEnd

  .globl lockstepRestorerAddress
  .hidden lockstepRestorerAddress
  .type lockstepRestorerAddress, @function
lockstepRestorerAddress:
  lea __restore_rt(%rip), %rax
  ret

  .type lockstepCopy, @function
  lockstep_symbol lockstepCopy
  .cfi_startproc
  mov %rdx, %rcx
  lockstep_symbol kLockstepCopyInstruction
  rep movsb
  mov $1, %eax
  ret
  lockstep_symbol kLockstepCopyFailed
  xor %eax, %eax
  ret
  .cfi_endproc
  .size lockstepCopy, . - lockstepCopy
  .popsection
)");
