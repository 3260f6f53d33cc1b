#include "harness/exec/environment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"

namespace moonquake::exec {
namespace {

std::string findPreloadLibrary() {
  namespace fs = std::filesystem;
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path path;
  // As built, and as installed.
  for (const char* lib : {"../lib", MOONQUAKE_BIN_TO_LIB}) {
    path = (bin / lib / "moonquake/libmoonquake_verbs.so").lexically_normal();
    if (access(path.c_str(), R_OK) != 0) continue;
    if (path.native().find_first_of(" :$") == std::string::npos) return path;
    // LD_PRELOAD has no way to quote those. The descriptor stays open for as long as we run.
    return fmt::format("/proc/{}/fd/{}", getpid(), open(path.c_str(), O_RDONLY | O_CLOEXEC));
  }
  throw std::runtime_error(fmt::format(
      "cannot read {}; `cmake --install` puts it there, beside the command", path.native()));
}

void setVariable(std::vector<std::string>& environment, const std::string& name,
                 const std::string& value) {
  std::erase_if(environment,
                [&](const std::string& entry) { return entry.starts_with(name + "="); });
  environment.push_back(name + "=" + value);
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

std::string valueOf(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::vector<std::string> environmentFor(const Program& program, const std::string& supervisor) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  setVariable(environment, preload::kSupervisorVariable, supervisor);

  std::string preloaded = joined(valueOf("LD_PRELOAD"), findPreloadLibrary());
  // Without this, GCC's AddressSanitizer refuses to start behind a preloaded library.
  std::string asan_options = "verify_asan_link_order=0";
  // A sanitizer's build of the library needs its runtime, which Clang links into a program.
  if (const std::string runtime = MOONQUAKE_SANITIZER_RUNTIME;
      !runtime.empty() && !linkProblem(program, {"LD_PRELOAD=" + preloaded}).empty()) {
    preloaded = joined(runtime, preloaded);
    asan_options += ":detect_leaks=0";
  }
  setVariable(environment, "LD_PRELOAD", preloaded);
  setVariable(environment, "ASAN_OPTIONS", joined(asan_options, valueOf("ASAN_OPTIONS")));
  return environment;
}

}  // namespace moonquake::exec
