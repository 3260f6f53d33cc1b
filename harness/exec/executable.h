// Finds the program that is to be run, and makes sure that a library can be preloaded into it.
#pragma once

#include <string>
#include <vector>

namespace moonquake::exec {

struct Program {
  std::string path;
  /// The binary that the kernel will load: `path`, or a script's interpreter.
  std::string binary;
  /// Its dynamic loader.
  std::string loader;
};

/// Searches PATH, as a shell does. Throws std::runtime_error with the cause.
Program findProgram(const std::string& name);
/// Has the loader look for the program's libraries and symbols, and run none of its code. Says what
/// is wrong, if anything is.
std::string linkProblem(const Program& program, const std::vector<std::string>& environment);

}  // namespace moonquake::exec
