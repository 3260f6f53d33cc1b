// The process of the command that `moonquake exec` runs. Signals that are sent to this process are
// forwarded to it, and it dies with this process.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "harness/process/file_io.h"

namespace moonquake::exec {

class CommandProcess {
 public:
  /// Throws std::runtime_error if it cannot be started.
  CommandProcess(const std::string& path, const std::vector<std::string>& argv,
                 const std::vector<std::string>& environment);

  /// It is readable when `handleSignals` has something to do.
  int fd() const { return signal_fd_.fd(); }
  void handleSignals();
  bool ended() const { return status_.has_value(); }

  /// Returns the child's exit status, or dies of the signal that killed the child.
  int propagateExit() const;

 private:
  sigset_t saved_mask_{};
  FileDescriptor signal_fd_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

}  // namespace moonquake::exec
