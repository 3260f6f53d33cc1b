#include "harness/lockstep/calls/joinable_program.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {
namespace {

/// These are the kernel's limits on a script's first line, and on the nesting of interpreters.
using FirstLine = std::array<char, 256>;
constexpr int kMaxInterpreters = 4;

std::string_view judgeElf(long fd) {
  Elf64_Ehdr header{};
  raw(SYS_pread64, fd, &header, sizeof header, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
    return "is built for another architecture";
  struct stat status{};
  raw(SYS_fstat, fd, &status);
  if ((status.st_mode & (S_ISUID | S_ISGID)) != 0) return "is setuid or setgid";
  if (raw(SYS_fgetxattr, fd, "security.capability", nullptr, 0) > 0) return "has capabilities";
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    raw(SYS_pread64, fd, &segment, sizeof segment, header.e_phoff + index * sizeof segment);
    if (segment.p_type != PT_INTERP) continue;
    FirstLine loader{};
    raw(SYS_pread64, fd, loader.data(), loader.size() - 1, segment.p_offset);
    const bool uses_glibc = std::string_view(loader.data()).ends_with("/ld-linux-x86-64.so.2");
    return uses_glibc ? "" : "does not use glibc";
  }
  return "is statically linked";
}

std::string_view judgeProgram(int folder, const char* path, int depth) {
  const HostPath host_path(path);
  const bool by_descriptor = *path == '\0';
  if (!by_descriptor && raw(SYS_faccessat, folder, host_path.get(), X_OK) != 0) return "";
  const long fd = by_descriptor ? raw(SYS_dup, folder)
                                : raw(SYS_openat, folder, host_path.get(), O_RDONLY | O_NONBLOCK);
  FirstLine line{};
  raw(SYS_pread64, fd, line.data(), line.size() - 1, 0);
  const std::string_view start = line.data();
  const std::string_view why = start.starts_with(ELFMAG) ? judgeElf(fd) : "";
  raw(SYS_close, fd);
  if (!start.starts_with("#!") || depth == kMaxInterpreters) return why;
  const std::size_t from = std::min(start.find_first_not_of(" \t", 2), start.size());
  line[std::min(start.find_first_of(" \t\n", from), start.size())] = '\0';
  return judgeProgram(AT_FDCWD, line.data() + from, depth + 1);
}

}  // namespace

std::string_view whyCannotJoin(int folder, const char* path) {
  if (raw(SYS_access, machine().preload.data(), R_OK) != 0)
    return "cannot read libmoonquake_lockstep.so";
  return judgeProgram(folder, path, 0);
}

}  // namespace moonquake::lockstep
