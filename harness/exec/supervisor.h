// Runs a command on the libibverbs shim, and injects a plan's faults into it.
//
// The supervisor decides the faults, and the command's processes do not. So a fault's limit holds
// across all of those processes, and the supervisor knows what fired however they exit.
#pragma once

#include <string>
#include <vector>

#include "harness/exec/fault_plan.h"

namespace moonquake::exec {

/// Reports on standard error, and exits as the command did: it returns the command's exit status,
/// or dies of the same signal. Throws std::runtime_error if the command cannot be run.
int supervise(const FaultPlan& plan, const std::vector<std::string>& command);

}  // namespace moonquake::exec
