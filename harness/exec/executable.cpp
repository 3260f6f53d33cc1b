#include "harness/exec/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sstream>
#include <stdexcept>

#include "engine/util/text/strings.h"
#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"

namespace moonquake::exec {
namespace {

using harness::Descriptor;

/// The kernel's limits on a script's first line, and on scripts that interpret scripts.
constexpr std::size_t kFirstLineBytes = 256;
constexpr int kMaxInterpreters = 4;

[[noreturn]] void refuseProgram(const std::string& path, std::string_view why) {
  throw std::runtime_error(fmt::format("{} {}", text::quote(path), why));
}

std::string readAt(const Descriptor& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(0, pread(file.get(), bytes.data(), size, offset)));
  return bytes;
}

template <typename Struct>
bool readAt(const Descriptor& file, std::uint64_t offset, Struct& value) {
  return pread(file.get(), &value, sizeof value, offset) == sizeof value;
}

Descriptor openToRead(const std::string& path) {
  return {open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + text::quote(path)};
}

/// Empty if it has none.
std::string loaderOf(const Descriptor& file, const ElfW(Ehdr) & header) {
  ElfW(Phdr) segment{};
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    if (!readAt(file, header.e_phoff + index * sizeof segment, segment)) break;
    if (segment.p_type != PT_INTERP) continue;
    const std::string name = readAt(file, segment.p_offset, PATH_MAX);
    return name.substr(0, name.find('\0'));
  }
  return "";
}

std::string_view baseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string checkElf(const std::string& path, const Descriptor& file) {
  const Descriptor self = openToRead("/proc/self/exe");
  ElfW(Ehdr) ours{};
  ElfW(Ehdr) header{};
  readAt(self, 0, ours);
  if (!readAt(file, 0, header)) refuseProgram(path, "is cut short");
  if (header.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] ||
      header.e_ident[EI_DATA] != ours.e_ident[EI_DATA] || header.e_machine != ours.e_machine) {
    refuseProgram(path, "is built for another architecture than this moonquake");
  }
  std::string loader = loaderOf(file, header);
  if (loader.empty()) {
    refuseProgram(path,
                  "is statically linked, or is not a program; exec can stand in for libibverbs "
                  "only in a dynamically linked one");
  }
  if (baseName(loader) != baseName(loaderOf(self, ours)) || access(loader.c_str(), X_OK) != 0) {
    refuseProgram(path,
                  fmt::format("needs the loader {}, which is missing or is not this C library's",
                              text::quote(loader)));
  }
  return loader;
}

/// The loader ignores LD_PRELOAD in a program that gains privilege.
void checkFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    refuseProgram(path, fmt::format("cannot be run: {}", std::strerror(errno)));
  }
  if (!S_ISREG(status.st_mode)) refuseProgram(path, "cannot be run: it is not a file");
  if (access(path.c_str(), X_OK) != 0) refuseProgram(path, "cannot be run: it is not executable");
  const char* privilege = nullptr;
  if (getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) privilege = "has capabilities";
  if ((status.st_mode & S_ISGID) != 0) privilege = "is setgid";
  if ((status.st_mode & S_ISUID) != 0) privilege = "is setuid";
  if (privilege == nullptr) return;
  refuseProgram(path,
                fmt::format("{}, so no library can be preloaded into it; run a copy without that",
                            privilege));
}

std::string searchPath(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  if (std::optional<std::string> path = harness::findOnPath(name)) return *std::move(path);
  refuseProgram(name, "is not found on PATH");
}

}  // namespace

Program findProgram(const std::string& name) {
  Program program{.path = searchPath(name)};
  program.binary = program.path;
  for (int depth = 0; depth <= kMaxInterpreters; ++depth) {
    checkFile(program.binary);
    const Descriptor file = openToRead(program.binary);
    const std::string start = readAt(file, 0, kFirstLineBytes);
    if (start.starts_with(ELFMAG)) {
      program.loader = checkElf(program.binary, file);
      return program;
    }
    if (!start.starts_with("#!")) {
      refuseProgram(program.binary, "is neither a program nor a script that begins with #!");
    }
    const std::size_t from = std::min(start.find_first_not_of(" \t", 2), start.size());
    program.binary = start.substr(from, start.find_first_of(" \t\n", from) - from);
  }
  refuseProgram(program.path, "has too many interpreters, one behind another");
}

std::string linkProblem(const Program& program, const std::vector<std::string>& environment) {
  // The loader finds $ORIGIN from the name that it is given.
  const std::unique_ptr<char, void (*)(void*)> real(realpath(program.binary.c_str(), nullptr),
                                                    std::free);
  const std::vector<std::string> words = {program.loader, real ? real.get() : program.binary};
  std::vector<std::string> tracing = environment;
  tracing.insert(tracing.end(), {"LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1"});
  const Descriptor output = Descriptor::memory(1 << 20);
  const pid_t child = harness::forkChild(output, SIGKILL);
  if (child == 0) {
    execve(program.loader.c_str(), harness::pointersTo(words).data(),
           harness::pointersTo(tracing).data());
    _exit(0);
  }
  waitpid(child, nullptr, 0);

  std::istringstream lines(output.written());
  std::string problem;
  for (std::string line; std::getline(lines, line);) {
    if (const std::size_t end = line.find(" => not found"); end != std::string::npos) {
      return fmt::format("the library {} is missing, or is of another architecture",
                         text::trim(std::string_view(line).substr(0, end)));
    }
    const auto has = [&](std::string_view sign) { return line.find(sign) != std::string::npos; };
    if (problem.empty() && (has("undefined symbol: ") || has("error while loading") ||
                            (has("' not found (required by") && !has("weak version")))) {
      problem = line;
    }
  }
  std::ranges::replace(problem, '\t', ' ');
  return problem;
}

}  // namespace moonquake::exec
