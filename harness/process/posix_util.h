// Small wrappers around the C library and /proc that several parts of the harness use.
#pragma once

#include <dirent.h>

#include <cctype>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace moonquake::harness {

/// Searches PATH for an executable, as a shell would.
std::optional<std::string> findOnPath(const std::string& name);
std::string temporaryFolder();
/// Returns the symbol unchanged if it is not a mangled C++ name.
std::string demangled(const char* symbol);

/// Raises the soft limit on open descriptors to the hard limit, and returns that.
std::size_t raiseFdLimit();
/// Blocks SIGINT and SIGTERM, and returns that set. Call it before any thread starts, so that only
/// an explicit wait receives them.
sigset_t blockStopSignals();

/// Returns the numeric entries of a folder in /proc: descriptors, threads or processes.
inline std::vector<int> numericEntries(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  std::vector<int> numbers;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (std::isdigit(entry->d_name[0]) != 0) numbers.push_back(std::atoi(entry->d_name));
  }
  return numbers;
}

}  // namespace moonquake::harness
