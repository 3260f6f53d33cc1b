#include "engine/platform/os/restartable_copy.h"

#include <sched.h>

#include <array>
#include <cstring>

#if defined(__x86_64__) && defined(__LP64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#define MOONQUAKE_HAS_RSEQ
#endif

#if defined(__SANITIZE_ADDRESS__)
#define MOONQUAKE_COPY_UNDER_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define MOONQUAKE_COPY_UNDER_ASAN
#endif
#endif
#ifdef MOONQUAKE_COPY_UNDER_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace moonquake::os {

#ifdef MOONQUAKE_HAS_RSEQ
namespace {

rseq& rseqArea() {
  return *reinterpret_cast<rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
}

/// `rep movsb` is slow to start. On AMD's CPUs it is also over ten times slower when the
/// destination lies just after the source, modulo the page size.
bool prefersVectors(const std::byte* to, const std::byte* from, std::size_t length) {
  const std::uintptr_t distance =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
  return (length <= 2048 || (distance > 0 && distance < 64)) && __builtin_cpu_supports("avx");
}

}  // namespace

int restartableCpu() {
  if (__rseq_size == 0) return -1;
  const std::uint32_t cpu = __atomic_load_n(&rseqArea().cpu_id, __ATOMIC_RELAXED);
  return cpu < kMaxCpus ? static_cast<int>(cpu) : -1;
}

// This is not inlined, since `vzeroupper` changes registers that a caller could be using.
[[gnu::noinline]] std::size_t copyRestartably(std::byte* to, const std::byte* from,
                                              std::size_t length, int cpu,
                                              const RseqCopyPrecondition& condition) {
#ifdef MOONQUAKE_COPY_UNDER_ASAN
  // AddressSanitizer cannot see into assembly, so a bad range is passed to memcpy, which reports
  // it.
  if (__asan_region_is_poisoned(to, length) != nullptr ||
      __asan_region_is_poisoned(const_cast<std::byte*>(from), length) != nullptr) {
    std::memcpy(to, from, length);
  }
#endif
  rseq& area = rseqArea();
  const int vectors = prefersVectors(to, from, length) ? 1 : 0;
  std::size_t left = length;
  // The sequence runs from label 1 to label 5, and aborts to label 6. It can call nothing, since
  // the kernel identifies it by its address range. `left` is decremented only after the stores that
  // it counts.
  asm volatile(
      ".pushsection __rseq_cs, \"aw\"\n"
      ".balign 32\n"
      "9: .long 0, 0\n"
      ".quad 1f, 5f - 1f, 6f\n"
      ".popsection\n"
      "leaq 9b(%%rip), %%rax\n"
      "movq %%rax, %[sequence]\n"
      "1: cmpl %[cpu], %[current_cpu]\n"
      "jne 6f\n"
      "cmpq %[expected], (%[word])\n"
      "jne 6f\n"
      "cmpl $0, (%[flag])\n"
      "je 6f\n"
      "testl %[vectors], %[vectors]\n"
      "jz 4f\n"
      "cmpq $128, %%rcx\n"
      "jb 3f\n"
      ".balign 32\n"
      "2: vmovdqu (%%rsi), %%ymm0\n"
      "vmovdqu 32(%%rsi), %%ymm1\n"
      "vmovdqu 64(%%rsi), %%ymm2\n"
      "vmovdqu 96(%%rsi), %%ymm3\n"
      "vmovdqu %%ymm0, (%%rdi)\n"
      "vmovdqu %%ymm1, 32(%%rdi)\n"
      "vmovdqu %%ymm2, 64(%%rdi)\n"
      "vmovdqu %%ymm3, 96(%%rdi)\n"
      "addq $128, %%rsi\n"
      "addq $128, %%rdi\n"
      "subq $128, %%rcx\n"
      "cmpq $128, %%rcx\n"
      "jae 2b\n"
      "3: cmpq $16, %%rcx\n"
      "jb 8f\n"
      "vmovdqu (%%rsi), %%xmm0\n"
      "vmovdqu %%xmm0, (%%rdi)\n"
      "addq $16, %%rsi\n"
      "addq $16, %%rdi\n"
      "subq $16, %%rcx\n"
      "jmp 3b\n"
      "8: jrcxz 5f\n"
      "movzbl (%%rsi), %%eax\n"
      "movb %%al, (%%rdi)\n"
      "incq %%rsi\n"
      "incq %%rdi\n"
      "decq %%rcx\n"
      "jmp 8b\n"
      "4: rep movsb\n"
      "5: jmp 6f\n"
      // The kernel requires the signature before an abort handler. These bytes make it the operand
      // of an undefined instruction.
      ".byte 0x0f, 0xb9, 0x3d\n"
      ".long %c[signature]\n"
      "6: movq $0, %[sequence]\n"
      "testl %[vectors], %[vectors]\n"
      "jz 7f\n"
      "vzeroupper\n"
      "7:\n"
      : "+&D"(to), "+&S"(from), "+&c"(left), [sequence] "=m"(area.rseq_cs)
      : [cpu] "r"(cpu), [current_cpu] "m"(area.cpu_id), [word] "r"(&condition.word),
        [expected] "r"(condition.expected), [flag] "r"(&condition.flag), [vectors] "r"(vectors),
        [signature] "i"(RSEQ_SIG)
      : "rax", "xmm0", "xmm1", "xmm2", "xmm3", "cc", "memory");
  return length - left;
}
#else
int restartableCpu() { return -1; }

std::size_t copyRestartably(std::byte*, const std::byte*, std::size_t, int,
                            const RseqCopyPrecondition&) {
  return 0;
}
#endif

CpuSet preemptCpus(const CpuSet& cpus) {
  CpuSet reached;
  for (std::size_t cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (!cpus[cpu]) continue;
    std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> only{};
    CPU_SET_S(cpu, sizeof only, only.data());
    reached[cpu] = sched_setaffinity(0, sizeof only, only.data()) == 0 &&
                   sched_getcpu() == static_cast<int>(cpu);
  }
  return reached;
}

}  // namespace moonquake::os
