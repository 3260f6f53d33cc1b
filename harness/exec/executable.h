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

/// Returns the path by which LD_PRELOAD can name one of the libraries in lib/moonquake. Throws
/// std::runtime_error if it is not found.
std::string findPreloadLibrary(const std::string& name);

/// Returns the variables that preload the libibverbs shim into the program, as NAME=VALUE.
std::vector<std::string> preloadVariables(const Executable& executable);
/// Returns this process's environment, with these variables set.
std::vector<std::string> environmentWith(const std::vector<std::string>& variables);

}  // namespace moonquake::exec
