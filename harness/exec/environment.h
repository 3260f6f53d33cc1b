// The environment that puts a program on the stand-in for libibverbs.
#pragma once

#include <string>
#include <vector>

#include "harness/exec/executable.h"

namespace moonquake::exec {

/// This process's own, with what the library needs. Throws std::runtime_error if that is not found.
std::vector<std::string> environmentFor(const Program& program, const std::string& supervisor);

}  // namespace moonquake::exec
