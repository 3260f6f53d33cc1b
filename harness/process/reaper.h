// Runs a command so that no process which it starts outlives this process.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "harness/process/file_io.h"

namespace moonquake::harness {

/// Forks a reaper process, which runs `args` in a new session with `socket` as standard input and
/// output. The reaper terminates the command's process group, and then exits, when the command
/// exits, when the reaper gets SIGTERM, or when this process ends. The group gets SIGTERM before
/// SIGKILL, since srun, for one, must cancel its job. Returns the reaper's pid.
pid_t spawnUnderReaper(std::vector<std::string> args, const FileDescriptor& socket,
                       const FileDescriptor& errors);

}  // namespace moonquake::harness
