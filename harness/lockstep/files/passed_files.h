// The descriptors that SCM_RIGHTS passes between processes.
#pragma once

#include <sys/socket.h>

#include <cstdint>

#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// An emulated file, or else the tag of a real one that waits in the session's own real socket.
struct PassedFile {
  File* file = nullptr;
  std::uint64_t tag = 0;
};
using PassedFiles = SharedVector<PassedFile>;

/// Takes hold of the files that a message to be sent names. Returns 0, or a negated errno.
long holdFiles(const msghdr& message, PassedFiles& files);
/// Gives as many as fit to the current process, and drops the others.
void giveFiles(PassedFiles& files, msghdr& message, int flags);
void dropFiles(PassedFiles& files);

}  // namespace moonquake::lockstep
