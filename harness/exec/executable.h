// Finds the program that `moonquake exec` is to run, checks that the libibverbs shim can be
// preloaded into it, and builds the environment that does so.
#pragma once

#include <string>
#include <vector>

namespace moonquake::exec {

struct Executable {
  std::string path;
  /// The binary that the kernel will load: `path` itself, or a script's interpreter.
  std::string binary;
  /// The binary's dynamic loader.
  std::string loader;
};

/// Searches PATH, as a shell does. Throws std::runtime_error if the program cannot be run with a
/// preloaded library.
Executable findExecutable(const std::string& name);
/// Has the loader resolve the program's libraries and symbols, without running any of its code.
/// Returns the first error, or "".
std::string findLinkError(const Executable& executable,
                          const std::vector<std::string>& environment);

/// Returns this process's environment, plus what preloads the libibverbs shim. Throws
/// std::runtime_error if the shim's library is not found.
std::vector<std::string> preloadEnvironment(const Executable& executable,
                                            const std::string& supervisor_socket);

}  // namespace moonquake::exec
