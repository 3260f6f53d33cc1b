// The program's process. Signals that are sent to this one go on to it, and it dies with this one.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "harness/process/checked_fd.h"

namespace moonquake::exec {

class Child {
 public:
  /// Throws std::runtime_error if it cannot be started.
  Child(const std::string& path, const std::vector<std::string>& words,
        const std::vector<std::string>& environment);

  /// Readable when there is something for `attend`.
  int fd() const { return signals_.get(); }
  void attend();
  bool ended() const { return status_.has_value(); }

  /// Returns the child's exit status, or dies of the signal that it died of.
  int endLikewise() const;

 private:
  sigset_t mask_before_{};
  harness::Descriptor signals_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

}  // namespace moonquake::exec
