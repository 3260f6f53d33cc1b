#include "harness/exec/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <sstream>
#include <stdexcept>

#include "engine/util/child_process.h"
#include "engine/util/text/strings.h"
#include "harness/process/file_io.h"
#include "harness/process/posix_util.h"
#include "harness/scenario/shipped_library.h"

namespace moonquake::exec {
namespace {

/// These are the kernel's limits on a script's first line, and on the nesting of interpreters.
constexpr std::size_t kFirstLineBytes = 256;
constexpr int kMaxInterpreters = 4;

[[noreturn]] void rejectExecutable(const std::string& path, std::string_view why) {
  throw std::runtime_error(fmt::format("{} {}", text::quote(path), why));
}

std::string readAt(const FileDescriptor& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(0, pread(file.fd(), bytes.data(), size, offset)));
  return bytes;
}

template <typename Struct>
bool readAt(const FileDescriptor& file, std::uint64_t offset, Struct& value) {
  return pread(file.fd(), &value, sizeof value, offset) == sizeof value;
}

FileDescriptor openForReading(const std::string& path) {
  return harness::checkFd(open(path.c_str(), O_RDONLY | O_CLOEXEC),
                          "cannot read " + text::quote(path));
}

/// Returns "" if the file names no loader.
std::string loaderOf(const FileDescriptor& file, const ElfW(Ehdr) & header) {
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

std::string checkElf(const std::string& path, const FileDescriptor& file) {
  const FileDescriptor self = openForReading("/proc/self/exe");
  ElfW(Ehdr) ours{};
  ElfW(Ehdr) header{};
  readAt(self, 0, ours);
  if (!readAt(file, 0, header)) rejectExecutable(path, "is cut short");
  if (header.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] ||
      header.e_ident[EI_DATA] != ours.e_ident[EI_DATA] || header.e_machine != ours.e_machine) {
    rejectExecutable(path, "is built for another architecture than this moonquake");
  }
  std::string loader = loaderOf(file, header);
  if (loader.empty()) {
    rejectExecutable(path,
                     "is statically linked, or is not a program; exec can replace libibverbs "
                     "only in a dynamically linked one");
  }
  if (baseName(loader) != baseName(loaderOf(self, ours)) || access(loader.c_str(), X_OK) != 0) {
    rejectExecutable(path,
                     fmt::format("needs the loader {}, which is missing or is not this C library's",
                                 text::quote(loader)));
  }
  return loader;
}

/// The loader ignores LD_PRELOAD in a program that gains privilege, so such a program is rejected.
void checkFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    rejectExecutable(path, fmt::format("cannot be run: {}", std::strerror(errno)));
  }
  if (!S_ISREG(status.st_mode)) rejectExecutable(path, "cannot be run: it is not a file");
  if (access(path.c_str(), X_OK) != 0)
    rejectExecutable(path, "cannot be run: it is not executable");
  const char* privilege = nullptr;
  if (getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) privilege = "has capabilities";
  if ((status.st_mode & S_ISGID) != 0) privilege = "is setgid";
  if ((status.st_mode & S_ISUID) != 0) privilege = "is setuid";
  if (privilege == nullptr) return;
  rejectExecutable(
      path, fmt::format("{}, so no library can be preloaded into it; run a copy without that",
                        privilege));
}

std::string searchPath(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  if (std::optional<std::string> path = harness::findOnPath(name)) return *std::move(path);
  rejectExecutable(name, "is not found on PATH");
}

}  // namespace

Executable findExecutable(const std::string& name) {
  Executable executable{.path = searchPath(name)};
  executable.binary = executable.path;
  for (int depth = 0; depth <= kMaxInterpreters; ++depth) {
    checkFile(executable.binary);
    const FileDescriptor file = openForReading(executable.binary);
    const std::string start = readAt(file, 0, kFirstLineBytes);
    if (start.starts_with(ELFMAG)) {
      executable.loader = checkElf(executable.binary, file);
      return executable;
    }
    if (!start.starts_with("#!")) {
      rejectExecutable(executable.binary, "is neither a program nor a script that begins with #!");
    }
    const std::size_t from = std::min(start.find_first_not_of(" \t", 2), start.size());
    executable.binary = start.substr(from, start.find_first_of(" \t\n", from) - from);
  }
  rejectExecutable(executable.path, "has too many interpreters, one behind another");
}

std::string findLinkError(const Executable& executable,
                          const std::vector<std::string>& environment) {
  // The loader derives $ORIGIN from the path that it is given, so symbolic links are resolved
  // first.
  const std::unique_ptr<char, void (*)(void*)> real(realpath(executable.binary.c_str(), nullptr),
                                                    std::free);
  const std::vector<std::string> argv = {executable.loader, real ? real.get() : executable.binary};
  std::vector<std::string> tracing = environment;
  tracing.insert(tracing.end(), {"LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1"});
  const FileDescriptor output = harness::makeMemoryFile(1 << 20);
  ChildProcess::exec(executable.loader, argv, tracing, {.output = output.fd()}).wait();

  std::istringstream lines(harness::readWritten(output));
  std::string error;
  for (std::string line; std::getline(lines, line);) {
    if (const std::size_t end = line.find(" => not found"); end != std::string::npos) {
      return fmt::format("the library {} is missing, or is of another architecture",
                         text::trim(std::string_view(line).substr(0, end)));
    }
    const auto has = [&](std::string_view marker) {
      return line.find(marker) != std::string::npos;
    };
    if (error.empty() && (has("undefined symbol: ") || has("error while loading") ||
                          (has("' not found (required by") && !has("weak version")))) {
      error = line;
    }
  }
  std::ranges::replace(error, '\t', ' ');
  return error;
}

std::string findPreloadLibrary(const std::string& name) {
  std::string path = harness::shippedLibraryPath(name);
  if (access(path.c_str(), R_OK) != 0) {
    throw std::runtime_error(
        fmt::format("cannot read {}; `cmake --install` puts it there, beside the command", path));
  }
  if (path.find_first_of(" :$") == std::string::npos) return path;
  // LD_PRELOAD cannot quote those characters, so the library is named by a descriptor, which stays
  // open until this process exits.
  return fmt::format("/proc/{}/fd/{}", getpid(), open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::vector<std::string> environmentWith(const std::vector<std::string>& variables) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  for (const std::string& variable : variables) {
    const std::string prefix = variable.substr(0, variable.find('=') + 1);
    std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(prefix); });
    environment.push_back(variable);
  }
  return environment;
}

namespace {

std::string joinWithColon(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

std::string getEnvOrEmpty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::vector<std::string> preloadVariables(const Executable& executable) {
  std::string preloaded =
      joinWithColon(getEnvOrEmpty("LD_PRELOAD"), findPreloadLibrary("libmoonquake_verbs.so"));
  // Without this, GCC's AddressSanitizer refuses to start after a preloaded library.
  std::string asan_options = "verify_asan_link_order=0";
  // A sanitizer's build of the shim needs the sanitizer's runtime, which Clang links only into
  // programs.
  if (const std::string runtime = MOONQUAKE_SANITIZER_RUNTIME;
      !runtime.empty() && !findLinkError(executable, {"LD_PRELOAD=" + preloaded}).empty()) {
    preloaded = joinWithColon(runtime, preloaded);
    asan_options += ":detect_leaks=0";
  }
  return {"LD_PRELOAD=" + preloaded,
          "ASAN_OPTIONS=" + joinWithColon(asan_options, getEnvOrEmpty("ASAN_OPTIONS"))};
}

}  // namespace moonquake::exec
