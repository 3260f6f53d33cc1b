// The process of the command that `moonquake exec` runs. Signals that are sent to this process are
// forwarded to it, and it dies with this process.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::exec {

class CommandProcess {
 public:
  /// Throws std::runtime_error if it cannot be started.
  CommandProcess(const std::string& path, const std::vector<std::string>& argv,
                 const std::vector<std::string>& environment);

  /// It is readable when `handleSignals` has something to do.
  int fd() const { return signal_fd_.fd(); }
  void handleSignals();
  bool ended() const { return !child_; }

  /// The child must have ended. The status is in the form that `waitpid` gives.
  int status() const { return *child_.status(); }

 private:
  sigset_t saved_mask_{};
  FileDescriptor signal_fd_;
  ChildProcess child_;
};

/// Returns the exit status of a child that ended with `status`, or dies of the signal that killed
/// it.
int propagateExit(int status);

}  // namespace moonquake::exec
