// Keeps a session on one CPU, since passing the turn to another costs ten times as much.
#pragma once

#include <sched.h>

#include "engine/util/file_descriptor.h"

namespace moonquake::lockstep {

/// While it exists, the calling thread and its new children run on a CPU that no other session on
/// this machine has, if there is one.
class ExclusiveCpu {
 public:
  ExclusiveCpu();
  ~ExclusiveCpu();
  ExclusiveCpu(const ExclusiveCpu&) = delete;
  ExclusiveCpu& operator=(const ExclusiveCpu&) = delete;

 private:
  cpu_set_t allowed_{};
  int policy_;
  FileDescriptor lock_;
};

}  // namespace moonquake::lockstep
