// Runs the supervisor, and so the command and all its children, in lockstep.
#pragma once

#include <optional>
#include <string>

#include "harness/exec/supervisor.h"
#include "harness/lockstep/lockstep.h"

namespace moonquake::exec {

struct LockstepSettings {
  Duration time_limit{};
  std::optional<lockstep::StopPoint> stop{};
  /// The file that receives a line for each call that feeds the hash.
  std::optional<std::string> trace{};
  /// The command line that repeats the run.
  std::string replay{};
};

struct LockstepResult {
  int status = 0;  ///< The command's, in the form that `waitpid` gives.
  lockstep::Outcome outcome{};
};

/// As `supervise`, on a schedule that the plan's seed decides. The report ends with the hash.
LockstepResult superviseInLockstep(const FaultPlan& plan, const Command& command,
                                   const LockstepSettings& settings);

}  // namespace moonquake::exec
