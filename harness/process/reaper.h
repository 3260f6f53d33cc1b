// Runs a command so that no process which it starts outlives this process.
#pragma once

#include <string>
#include <vector>

#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::harness {

/// Forks a reaper process, which runs `args` in a new session with `socket` as standard input and
/// output. The reaper terminates the command's process group, and then exits, when the command
/// exits, when the returned object is destroyed, or when this process ends. The group gets SIGTERM
/// before SIGKILL, since srun, for one, must cancel its job.
ChildProcess spawnUnderReaper(const std::vector<std::string>& args, const FileDescriptor& socket,
                              const FileDescriptor& errors);

}  // namespace moonquake::harness
