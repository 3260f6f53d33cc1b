// Runs a command on the stand-in for libibverbs, and puts a plan's faults on it.
//
// The faults are decided here and not in its processes. So their limits hold over all of those, and
// what fired is known however they end.
#pragma once

#include <string>
#include <vector>

#include "harness/exec/fault_plan.h"

namespace moonquake::exec {

/// Reports on standard error, and ends as the command did: returns its exit status, or dies of its
/// signal. Throws std::runtime_error if it cannot be run.
int supervise(const Plan& plan, const std::vector<std::string>& command);

}  // namespace moonquake::exec
