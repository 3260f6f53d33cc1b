#include "harness/lockstep/runtime/vdso.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cerrno>
#include <span>

#include "harness/lockstep/calls/clock_calls.h"
#include "harness/lockstep/runtime/runtime_scope.h"

namespace moonquake::lockstep {
namespace {

template <long Number, auto Handler, typename... Args>
long callDirectly(Args... args) {
  if (!inProgram()) return raw(Number, args...);
  long result = 0;
  withinRuntime([&] { result = Handler(args...); });
  return result;
}

/// glibc then makes the system call itself.
long refuseVdsoCall() { return -ENOSYS; }

long readCpu(unsigned* cpu, unsigned* node) {
  if (!local_state.active) return raw(SYS_getcpu, cpu, node);
  if (cpu != nullptr) *cpu = 0;
  if (node != nullptr) *node = 0;
  return 0;
}

void* replacementFor(std::string_view name) {
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  if (name == "__vdso_clock_gettime")
    return address(callDirectly<SYS_clock_gettime, clockGettime, clockid_t, timespec*>);
  if (name == "__vdso_gettimeofday")
    return address(callDirectly<SYS_gettimeofday, getTimeOfDay, timeval*>);
  if (name == "__vdso_time") return address(callDirectly<SYS_time, timeInSeconds, time_t*>);
  if (name == "__vdso_getcpu") return address(readCpu);
  return name == "__vdso_getrandom" ? address(refuseVdsoCall) : nullptr;
}

/// It takes 12 bytes, and functions start 16 bytes apart.
void writeJump(char* at, void* target) {
  lockstepCopy(at, "\x48\xb8", 2);  // movabs $target, %rax
  lockstepCopy(at + 2, static_cast<void*>(&target), sizeof target);
  lockstepCopy(at + 10, "\xff\xe0", 2);  // jmp *%rax
}

}  // namespace

long patchVdso() {
  char* const base = reinterpret_cast<char*>(getauxval(AT_SYSINFO_EHDR));
  if (base == nullptr) return 0;
  const auto& header = *reinterpret_cast<Elf64_Ehdr*>(base);
  const std::span sections(reinterpret_cast<Elf64_Shdr*>(base + header.e_shoff), header.e_shnum);
  const std::size_t size = header.e_shoff + sections.size_bytes();
  if (const long error = raw(SYS_mprotect, base, size, PROT_READ | PROT_WRITE | PROT_EXEC))
    return error;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* names = base + sections[section.sh_link].sh_offset;
    for (const Elf64_Sym& symbol : std::span(reinterpret_cast<Elf64_Sym*>(base + section.sh_offset),
                                             section.sh_size / sizeof(Elf64_Sym))) {
      if (void* target = replacementFor(names + symbol.st_name))
        writeJump(base + symbol.st_value, target);
    }
  }
  return raw(SYS_mprotect, base, size, PROT_READ | PROT_EXEC);
}

}  // namespace moonquake::lockstep
