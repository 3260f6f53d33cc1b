// Runs a command on the libibverbs shim, and injects a plan's faults into it.
//
// The supervisor decides the faults, and the command's processes do not. So a fault's limit holds
// across all of those processes, and the supervisor knows what fired however they exit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/exec/fault_plan.h"

namespace moonquake::exec {

struct Command {
  std::string path;
  std::vector<std::string> arguments;
  /// What preloads the libibverbs shim, as NAME=VALUE.
  std::vector<std::string> variables;
};

/// Throws std::runtime_error if the command cannot be run on the shim.
Command prepareCommand(const std::vector<std::string>& words);

/// Reports on standard error, and returns the command's status in the form that `waitpid` gives.
/// Throws std::runtime_error if the command cannot be started.
int supervise(const FaultPlan& plan, const Command& command);

/// Prints one line of the report.
void printLine(std::string_view line);

}  // namespace moonquake::exec
