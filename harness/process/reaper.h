// Runs a command so that nothing which it starts outlives the process that wanted it.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "harness/process/checked_fd.h"

namespace moonquake::harness {

/// Forks a keeper, which runs `words` in a session of its own, with `socket` as standard input and
/// output. The keeper ends the command's process group, and then itself, when the command exits,
/// when the keeper gets SIGTERM, or when this process ends. The group gets SIGTERM first: srun, for
/// one, has a job to cancel. Returns the keeper's id.
pid_t startKept(std::vector<std::string> words, const Descriptor& socket, const Descriptor& errors);

}  // namespace moonquake::harness
